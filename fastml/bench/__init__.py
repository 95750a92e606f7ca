"""The workloads, and the runner behind `fastml bench`. Internal."""
