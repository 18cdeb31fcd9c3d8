# What sample and eval share.
defaults:
  - /stage/guided@_here_
  - /solver: auto
  - _self_

seed: 0  # sample i depends on this and on i alone
grid: null  # uniform or logsnr; null is uniform, or what solver=auto prefers
shift: null  # above 1 puts more steps near the noise
straighten: null  # solve along the linear path, which turns Euler into DDIM
batch_size: null  # samples at a time on one device
precision: auto  # float32 or bfloat16
