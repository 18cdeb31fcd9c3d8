# All times alike.
name: uniform
_target_: fmrun.flow.times.Uniform
