# @package _global_
# Aimed at FID 2.0 on CIFAR-10, with about 100M images on one or more GPUs. Unverified: never trained to the end.
defaults:
  - override /dataset: cifar10
  - override /time: logit_normal
  - _self_

architecture:
  size: cifar
  dropout: 0.2
time:
  mean: 0.5
  std: 1.2
augment: 0.12
batch_size: 512
steps: 200000
lr: 1.0e-3
weight_decay: 0.05
warmup: 0.01
