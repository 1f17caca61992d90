"""The config's schema, defaults and validation."""
