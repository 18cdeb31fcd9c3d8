# Mostly middle times.
name: logit_normal
mean: 0.0  # below 0 favours noise
std: 1.0
