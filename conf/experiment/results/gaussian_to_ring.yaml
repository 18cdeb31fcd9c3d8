# @package _global_
# After Tong et al. (arXiv 2302.00482): from a standard normal to unit Gaussians on a circle of radius 5.
defaults:
  - override /dataset: gaussians8
  - _self_

dataset:
  scale: 3.571
  noise: 0.28
then: [eval]
eval:
  n: 4096
  nfe: [1, 32]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      coupling: independent,ot
