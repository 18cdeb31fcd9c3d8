# x_t = a x0 + b x1 + g z, from formulas in t such as "cos(pi * t / 2)".
name: custom
_target_: fmrun.flow.interpolants.Custom
a: ???  # the source's weight, from 1 to 0
b: ???  # the data's, from 0 to 1
g: "0"  # that of fresh noise, 0 at both ends
