"""The pure NumPy twin of every kernel: the readable statement of each algorithm. Internal."""
