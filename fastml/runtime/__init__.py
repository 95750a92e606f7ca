"""The thread team, CPU detection, aligned memory and random streams. Internal."""
