# fmrun eval ckpt=RUN nfe=[1,2,4,8,32]
# fmrun eval ckpt=RUN solver=[euler,heun] features=dinov2-small
# fmrun eval samples=FILE_OR_FOLDER dataset=cifar10
defaults:
  - _self_
  - stage/eval@_here_
  - job
  - source@dataset: null
  - experiment: null  # only results/ddpm is made for eval, so the help leaves this out

ckpt: null  # a run folder, a checkpoint file or an export
