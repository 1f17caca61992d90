"""The dgflow command."""
