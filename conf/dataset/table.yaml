# @package _global_
defaults:
  - /source@dataset: table
  - override /architecture: resnet
