"""A file per command, named as the command."""
