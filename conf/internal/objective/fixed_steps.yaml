# What `reflow distill=` ends with.
name: fixed_steps
_target_: fmrun.objectives.fixed_steps.FixedSteps
nfe: ???
