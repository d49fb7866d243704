"""Solves a workload on many builds, and finds the best."""
