"""From a hardware description to Verilog."""
