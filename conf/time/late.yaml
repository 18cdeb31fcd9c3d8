# Mostly times nearer the data, where a table's fine structure is decided.
name: late
_target_: fmrun.flow.times.LogitNormal
mean: 0.5  # below 0 favours noise
std: 1.4  # of logit(t)
