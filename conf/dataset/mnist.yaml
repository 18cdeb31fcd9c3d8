# @package _global_
defaults:
  - /source@dataset: mnist
  - override /architecture: unet
