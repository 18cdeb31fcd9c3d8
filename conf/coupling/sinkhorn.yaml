# Entropic optimal transport within a batch.
name: sinkhorn
regularization: 0.05  # relative to the deviation of the costs, after centring both clouds
absolute: false  # true takes it as it is
batch_size: null  # examples coupled at a time: a multiple or a divisor of the training batch
