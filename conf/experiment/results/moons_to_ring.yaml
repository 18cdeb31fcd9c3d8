# @package _global_
# After Tong et al. (arXiv 2302.00482): from moons of deviation 7 to Gaussians of deviation 1.5 at radius 12.
defaults:
  - /experiment/results/gaussian_to_ring@_global_
  - override /source: moons
  - _self_

dataset:
  scale: 8.571
  noise: 0.175
source:
  scale: 6.8
  noise: 0.1
