# @package _global_
defaults:
  - /source@dataset: cifar10
  - override /architecture: unet
  - _self_

flip: true
