# Fourth order, four evaluations a step.
name: rk4
_target_: fmrun.flow.solvers.rk4
