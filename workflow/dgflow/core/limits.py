"""Limits on the size of inputs and runs.

They are far above any real use. Beyond them, dgflow stops at once rather than run out of memory,
disk space or time.
"""

PIXELS_PER_IMAGE = 150_000_000

BYTES_PER_ARCHIVE_MEMBER = 2**30

UNPACKED_BYTES = 2**40

JOBS_PER_RUN = 100_000

FEATURE_MAGNITUDE = 1e18
"""The square of this value, summed over a few hundred features, overflows in float32."""
