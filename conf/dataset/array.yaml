# @package _global_
defaults:
  - /source@dataset: array
  - override /architecture: auto
