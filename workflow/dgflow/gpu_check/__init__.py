"""What `dgflow check-gpu` runs. It needs only the libraries of a job, and makes up its data."""
