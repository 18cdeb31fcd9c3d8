model: ddpm-source
out: /format1/imported
devices: 1
nodes: 1
accelerator: auto
logger:
  name: csv
trust: false
then: []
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
  n: null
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
  n: null
  nfe: null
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
  - 4
  guidance: 1.0
  n: null
  steps: 120
  batch_size: null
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
