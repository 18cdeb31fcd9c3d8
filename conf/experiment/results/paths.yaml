# @package _global_
# Three paths at equal training, all solved by Euler on a uniform grid. The same runs time a step on each.
defaults:
  - override /solver@eval.solver: euler
  - override /time: uniform
  - _self_

architecture:
  size: tiny
augment: 0.0
steps: 1000
then: [eval]
eval:
  n: 1000
  nfe: [2, 4, 8, 16, 32]
  reference_nfe: 96
  geometry: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      dataset: checkerboard,digits
      interpolant: linear,trig,vp
