# Straight lines.
name: linear
sigma_min: 0.0  # the noise that is left at t=1
