# Uniform, or for pictures on the U-Net a logit-normal with std 1.2.
name: auto
_target_: fmrun.flow.times.Uniform
