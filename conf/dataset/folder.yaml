# @package _global_
defaults:
  - /source@dataset: folder
  - override /architecture: unet
