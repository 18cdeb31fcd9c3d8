# @package _global_
defaults:
  - /source@dataset: fashion_mnist
  - override /architecture: unet
