"""What to build: hardware descriptions, and the layouts and latencies that all other parts share."""
