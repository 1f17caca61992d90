"""What a job is, how its result is stored, and when that result is fresh."""
