"""The simulated accelerator: toolchain, cached builds and the cocotb bench."""
