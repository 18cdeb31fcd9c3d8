# DDPM's variance-preserving path.
name: vp
_target_: fmrun.flow.interpolants.VariancePreserving
schedule: linear  # the noise schedule: linear or cosine
