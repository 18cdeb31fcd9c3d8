# What train and reflow share. A null is fitted to the network and the data.
seed: 0  # decides everything random
steps: null  # the budget in optimiser steps
minutes: null  # or in wall-clock time, with the schedule fitted to it
batch_size: null  # examples per step, over all devices
micro_batch: null  # examples per pass on one device; bounds memory
optimizer: null  # muon or adamw
lr: null  # the peak learning rate
weight_decay: 0.01  # on hidden matrices
warmup: 0.03  # the share of the budget over which the rate rises
decay: 0.7  # the share over which it falls to zero
clip: 1.0  # the largest gradient norm
ema_power: 16.0  # the average spans about 1 / (this + 2) of the run
penalty: squared  # or huber: the error's norm, not its square
precision: auto  # float32 or bfloat16
compile: null  # torch.compile; null compiles when the run is long enough to repay it
checkpoint_every: null  # steps between checkpoints; null is every two minutes
log_every: 20  # steps per row of metrics.csv
