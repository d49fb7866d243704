"""Readers of other tools' workload files."""
