# A quarter circle.
name: trig
_target_: fmrun.flow.interpolants.Trigonometric
