"""Places a packed ECP5 design for a given clock, and leaves the routing to nextpnr.

An accelerator fills the die, and the die is wider than a 100 MHz cycle. nextpnr's placers weigh timing too
little for that, and pack the cells too tightly to route.
"""
