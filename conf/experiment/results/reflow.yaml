# @package _global_
# Three rounds of reflow between two clouds, with an evaluation before and after each.
defaults:
  - override /source: gaussians8
  - override /solver@eval.solver: euler
  - _self_

then: [eval, reflow, eval, reflow, eval, reflow, eval]
reflow:
  seed: ${seed}
  steps: 1000
eval:
  nfe: [1, 2, 4, 64]
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
