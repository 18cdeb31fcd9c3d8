# A convolutional U-Net for images.
name: unet
size: tiny  # tiny, small, base or cifar. An option left null takes the size's value.
layout: null  # lean or ddpm
patch: null
width: null
multipliers: null  # Each level's width as a multiple of `width`, finest first.
blocks: null
attention: null  # Levels whose blocks attend, 0 being the finest. The ddpm layout's middle always does.
dropout: null
checkpointing: false  # Recompute activations in the backward pass, to save memory.
