"""The `grl` command."""
