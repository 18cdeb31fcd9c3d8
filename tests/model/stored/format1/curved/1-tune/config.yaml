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
