# fmrun tune ckpt=RUN nfe=4
# fmrun tune ckpt=RUN nfe=[4,8] guidance=2 then=[eval] eval.guidance=2
defaults:
  - _self_
  - stage/tune@_here_
  - job
  - chain
  - source@dataset: null

ckpt: ???  # a run folder, a checkpoint file or an export
resume: null  # an interrupted chain to continue
