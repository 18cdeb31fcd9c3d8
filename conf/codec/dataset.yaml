# The dataset's own: zero mean and unit variance.
name: dataset
