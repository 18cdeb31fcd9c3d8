# All times alike.
name: uniform
