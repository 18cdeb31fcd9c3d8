defaults:
  - _self_
  - /stage/guided@_here_

nfe: 4  # one or a list, up to 32
guidance: 1.0  # a fitted solver serves one guidance
steps: 120  # of gradient descent, for each NFE
n: null  # accurate solves to fit to; null is 16 batches
batch_size: null  # solves per step
seed: 0  # decides their noise
precision: auto  # float32 or bfloat16
