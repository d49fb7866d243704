"""Mappings onto model-only hardware, costed by GOMA's rules."""
