# The data's own modality (points, a table, signals, fields, pictures or clips), at zero mean and unit variance.
name: dataset
