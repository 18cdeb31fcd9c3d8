# @package _global_
# A Gaussian mixture in three dimensionalities. Run it as it is, and with coupling=ot coupling.batch_size=...
defaults:
  - override /dataset: gmm
  - override /solver@eval.solver: euler
  - _self_

steps: 800
then: [eval]
eval:
  n: 1000
  nfe: [1, 4, 16]
  reference_nfe: 96
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      dataset.dimensions: 2,16,64
