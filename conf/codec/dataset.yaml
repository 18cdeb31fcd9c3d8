# The data's own modality (points, a table, fields or pictures), at zero mean and unit variance.
name: dataset
