# Rows of angles.
name: torus
_target_: fmrun.modalities.torus.Torus
