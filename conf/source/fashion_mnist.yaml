# 70,000 grey pictures of clothes, 28x28 pixels.
name: fashion_mnist
_target_: fmrun.data.builtin.public.fashion_mnist
path: null  # a folder that holds the files as distributed; null downloads them
