# A partly hidden copy of the example: inpainting.
name: mask
_target_: fmrun.conditions.mask.Mask
