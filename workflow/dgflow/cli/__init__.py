"""The dgflow command: `main` parses the arguments, and each subcommand has its own module."""
