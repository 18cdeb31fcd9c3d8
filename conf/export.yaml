# fmrun export ckpt=RUN out=my-model
defaults:
  - _self_
  - job

ckpt: ???  # a run folder, a checkpoint file or an export
