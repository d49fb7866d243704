"""What to compute: shapes, layers and the readers of workload files."""
