# @package _global_
defaults:
  - /source@dataset: digits
  - override /architecture: unet
