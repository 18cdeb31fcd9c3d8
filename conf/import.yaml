# fmrun import model=google/ddpm-cifar10-32
# fmrun import model=FOLDER dataset=cifar10 then=[eval]
defaults:
  - _self_
  - job
  - chain
  - source@dataset: null

model: ???  # a diffusers DDPM, by Hugging Face name or folder
resume: null  # an interrupted chain to continue
