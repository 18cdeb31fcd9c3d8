# A diffusion transformer on image patches.
name: dit
size: tiny  # tiny, small, S, B, L or XL. An option left null takes the size's value.
patch: null
width: null
depth: null
heads: null
activation: null  # swiglu or gelu
rotary: null  # Rotary positions, on top of the absolute ones.
dropout: 0.0
checkpointing: false  # Recompute activations in the backward pass, to save memory.
