# Entropic optimal transport within a batch.
name: sinkhorn
_target_: fmrun.flow.couplings.Sinkhorn
regularization: 0.05  # relative to the deviation of the costs, after centring both clouds
absolute: false  # true takes the regularization as it is, in units of the cost
batch_size: null  # examples coupled at a time; null is a training batch, or more if conditions divide it
