# Adaptive, of fifth order.
name: dopri5
_target_: fmrun.flow.solvers.DormandPrince
tolerance: 1.0e-4  # relative and absolute
