"""The MAVeC fabric."""
