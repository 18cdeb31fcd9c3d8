# A vector or a picture for each example.
name: paired
_target_: fmrun.conditions.paired.Paired
path: null  # an array with the same rows, or a folder with the same file names; null takes c in the dataset's .npz file
