# A diffusion transformer on patches of images, signals or clips.
name: dit
_target_: fmrun.nets.dit.DiT
size: tiny  # tiny, small, S, B, L or XL; an option left null takes the size's value
patch: null  # the side of the squares of pixels that become tokens
width: null  # of a token
depth: null  # the number of blocks
heads: null  # of attention
activation: null  # swiglu or gelu
rotary: null  # rotary positions, on top of the absolute ones
dropout: 0.0  # in the feed-forward layers
checkpointing: false  # recompute activations in the backward pass, to save memory
