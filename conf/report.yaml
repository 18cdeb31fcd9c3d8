# fmrun report runs=DIR
defaults:
  - _self_
  - job

runs: outputs  # a folder with runs anywhere below it
