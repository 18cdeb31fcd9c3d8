# A shrunken copy of the example: super-resolution.
name: lowres
_target_: fmrun.conditions.lowres.LowResolution
factor: 4  # by which each side shrinks
