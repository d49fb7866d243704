"""The regression behind `gridfold verify`: random layers and faults on a bench that checks the AXI rules."""
