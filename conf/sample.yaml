# fmrun sample ckpt=RUN nfe=4 n=64
# fmrun sample ckpt=RUN label=cat guidance=2
# fmrun sample ckpt=RUN "prompt=a red bag" solver=heun nfe=16
# fmrun sample ckpt=RUN start=points.npy invert=true trajectory=true
defaults:
  - _self_
  - stage/sample@_here_
  - job

ckpt: ???  # a run folder, a checkpoint file or an export
