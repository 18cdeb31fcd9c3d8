"""The commands' work, on plain settings."""
