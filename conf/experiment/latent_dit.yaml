# @package _global_
# A class-conditional DiT-B/2 on the latents of a folder's pictures. Unverified: never trained to the end.
defaults:
  - override /dataset: folder
  - override /architecture: dit
  - override /condition: class
  - override /codec: vae
  - override /time: logit_normal
  - _self_

dataset:
  size: 256
architecture:
  size: B
batch_size: 256
steps: 400000
lr: 5.0e-4
warmup: 0.005
