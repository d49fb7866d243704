"""Generate an accelerator, find the best mapping onto it, and run that mapping on its Verilog."""
