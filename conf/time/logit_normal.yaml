# Mostly middle times.
name: logit_normal
_target_: fmrun.flow.times.LogitNormal
mean: 0.0  # below 0 favours noise
std: 1.0  # of logit(t)
