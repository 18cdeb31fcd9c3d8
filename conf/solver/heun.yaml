# Second order, two evaluations a step.
name: heun
_target_: fmrun.flow.solvers.heun
