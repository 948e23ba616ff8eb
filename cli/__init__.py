"""The `crankwise` command."""
