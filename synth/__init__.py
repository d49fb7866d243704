"""From a description to a bitstream, and the board as a device."""
