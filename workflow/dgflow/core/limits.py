"""Limits far above real use, beyond which dgflow refuses at once."""

PIXELS_PER_IMAGE = 150_000_000
BYTES_PER_ARCHIVE_MEMBER = 2**30
UNPACKED_BYTES = 2**40
JOBS_PER_RUN = 100_000
# Its square, summed over a few hundred features, overflows in float32.
FEATURE_MAGNITUDE = 1e18
