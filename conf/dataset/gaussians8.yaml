# @package _global_
defaults:
  - /source@dataset: gaussians8
