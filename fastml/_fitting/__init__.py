"""What every estimator shares: validation, schedules, stopping and progress."""
