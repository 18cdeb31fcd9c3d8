# @package _global_
# For `fmrun eval` of an imported DDPM: how far a picture is from the one that a thousand evaluations give.
features: none
reference_nfe: 1000
n: 4
nfe: [5, 10, 20, 40]
straighten: false
geometry: false
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
