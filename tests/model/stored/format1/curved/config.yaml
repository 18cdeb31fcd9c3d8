seed: 0
steps: 30
minutes: null
batch_size: 8
micro_batch: null
time:
  name: uniform
penalty: squared
optimizer: adamw
lr: 0.005
weight_decay: 0.01
warmup: 0.03
decay: 0.7
clip: 1.0
ema_power: 16.0
precision: float32
compile: false
checkpoint_every: null
log_every: 20
dataset:
  name: gaussians8
  size: 200
  scale: 1.0
  noise: 0.1
source:
  name: gaussian
interpolant:
  name: trig
coupling:
  name: independent
target:
  name: noise
weighting: target
precondition: true
architecture:
  name: mlp
  size: tiny
  width: 8
  depth: 3
  octaves: 3
  dropout: 0.0
condition:
  name: class
  dropout: 0.1
codec:
  name: dataset
flip: false
eval_every: null
out: /format1/curved
devices: 1
nodes: 1
accelerator: auto
logger:
  name: csv
trust: false
then:
- tune
- eval
- sample
- export
resume: null
sample:
  guidance_interval:
  - 0.0
  - 1.0
  seed: 0
  solver:
    name: auto
  grid: null
  shift: null
  straighten: null
  batch_size: null
  precision: auto
  n: 4
  nfe: null
  label: null
  prompt: null
  prompts: null
  guidance: 1.0
  start: null
  invert: false
  trajectory: false
eval:
  guidance_interval:
  - 0.0
  - 1.0
  seed: 0
  solver:
    name: auto
  grid: null
  shift: null
  straighten: null
  batch_size: null
  precision: auto
  n: 50
  nfe:
  - 1
  - 3
  solvers: []
  guidance:
  - 1.0
  features: auto
  weights: null
  resolution: null
  reference_nfe: null
  geometry: true
  likelihood: false
  samples: null
tune:
  guidance_interval:
  - 0.0
  - 1.0
  seed: 0
  nfe:
  - 3
  guidance: 1.0
  n: null
  steps: 20
  batch_size: 32
  precision: auto
reflow:
  guidance_interval:
  - 0.0
  - 1.0
  seed: 0
  steps: null
  minutes: null
  batch_size: null
  micro_batch: null
  time:
    name: early
    sharpness: 4.0
    centre: 0.8
  penalty: huber
  optimizer: null
  lr: null
  weight_decay: 0.01
  warmup: 0.03
  decay: 0.7
  clip: 1.0
  ema_power: 16.0
  precision: auto
  compile: null
  checkpoint_every: null
  log_every: 20
  rounds: 1
  pairs: null
  pair_share: 0.3
  nfe: null
  inverted: 0.0
  guidance: 1.0
  distill: null
export: {}
