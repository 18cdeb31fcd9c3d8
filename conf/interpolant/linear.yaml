# Straight lines.
name: linear
_target_: fmrun.flow.interpolants.Linear
sigma_min: 0.0  # the noise that is left at t=1
