"""Reference results in numpy, sharing no code with the lowering or the RTL."""
