# 60,000 colour photographs of 32x32 pixels.
name: cifar10
_target_: fmrun.data.builtin.public.cifar10
path: null  # a folder that holds the files as distributed; null downloads them
