"""The systolic fabric."""
