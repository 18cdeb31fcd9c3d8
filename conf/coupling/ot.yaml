# Exact optimal transport within a batch.
name: ot
_target_: fmrun.flow.couplings.ExactTransport
batch_size: null  # examples coupled at a time; null is a training batch, or more if conditions divide it
