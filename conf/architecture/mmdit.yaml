# A transformer with joint attention over image and text tokens, as in Stable Diffusion 3.
name: mmdit
size: tiny  # tiny, small or sd3. An option left null takes the size's value.
patch: null
width: null
depth: null
heads: null
activation: null  # swiglu or gelu
rotary: null  # Rotary positions, on top of the absolute ones.
dropout: 0.0
checkpointing: false  # Recompute activations in the backward pass, to save memory.
