# A convolutional U-Net for images, signals and clips.
name: unet
_target_: fmrun.nets.unet.UNet
size: null  # tiny, small, base or cifar, whose values the options left null take; null follows the budget
layout: null  # lean or ddpm
patch: null  # the side of the squares of pixels that are stacked into channels
width: null  # channels, a multiple of 4
multipliers: null  # each level's width as a multiple of `width`, finest first
blocks: null  # per level
attention: null  # levels whose blocks attend, 0 being the finest; the ddpm layout's middle always does
dropout: null  # between a block's convolutions
checkpointing: false  # recompute activations in the backward pass, to save memory
