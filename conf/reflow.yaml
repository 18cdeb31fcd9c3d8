# fmrun reflow ckpt=RUN rounds=2
# fmrun reflow ckpt=RUN minutes=6 distill=1 then=[eval]
# fmrun reflow resume=RUN
defaults:
  - _self_
  - stage/reflow@_here_
  - job
  - chain
  - source@dataset: null

ckpt: ???  # a run folder, a checkpoint file or an export
resume: null  # a reflow to continue
