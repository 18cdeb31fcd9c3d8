# Second order, two evaluations a step.
name: midpoint
_target_: fmrun.flow.solvers.midpoint
