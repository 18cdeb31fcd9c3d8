# fmrun train interpolant=linear coupling=ot
# fmrun train dataset=folder dataset.path=~/photos condition=class architecture=dit devices=4
# fmrun train dataset=fashion_mnist minutes=3 then=[eval,reflow,eval]
# fmrun train -m interpolant=linear,trig,vp coupling=independent,ot seed=0,1,2 then=[eval]
# fmrun train resume=RUN
defaults:
  - stage/optimization@_here_
  - _self_
  - job
  - chain
  - architecture: mlp
  - dataset: moons
  - source: gaussian
  - interpolant: linear
  - coupling: independent
  - target: velocity
  - time: uniform
  - condition: none
  - codec: dataset
  - experiment: null

weighting: target  # where errors count alike: target, velocity, unit (the network's output) or min_snr
precondition: true  # scale the network's input and output to unit variance
flip: false  # mirror half of the pictures
eval_every: null  # steps between scores in metrics.csv, under the settings eval.*
resume: null  # a run to continue, or to extend with steps= or minutes=
