"""The post-ops, between the accumulator and the store."""
