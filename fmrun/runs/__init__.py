"""Run folders, chains of commands, and tracking."""
