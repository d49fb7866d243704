"""Mappings onto generated hardware, costed as its RTL runs them."""
