# What suits the data: logit_normal for the U-Net, late for a table's resnet, else uniform.
name: auto
_target_: fmrun.flow.times.Uniform
