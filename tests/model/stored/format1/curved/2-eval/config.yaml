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
