# Adaptive, of fifth order.
name: dopri5
tolerance: 1.0e-4  # relative and absolute
