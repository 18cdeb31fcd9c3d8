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
