# Exact optimal transport within a batch.
name: ot
batch_size: null  # examples coupled at a time: a multiple or a divisor of the training batch
