# A vector for each example: c in an .npz file.
name: paired
_target_: fmrun.conditions.paired.Paired
