# Your own .npy file, or .npz with x, and optional labels y and paired vectors or pictures c.
name: array
_target_: fmrun.data.array.read_array
path: ???  # the file
holdout: 0.1  # the fraction kept for evaluation, at most 10,000 examples
layout: null  # where the shape doesn't tell: nhwc or nchw for pictures, ncl or nlc for signals, nthwc, ncthw or ntchw for clips, or points
