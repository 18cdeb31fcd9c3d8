# 70,000 handwritten digits of 28x28 pixels.
name: mnist
_target_: fmrun.data.builtin.public.mnist
path: null  # a folder that holds the files as distributed; null downloads them
