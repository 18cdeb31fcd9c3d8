# First order, one evaluation a step.
name: euler
_target_: fmrun.flow.solvers.euler
