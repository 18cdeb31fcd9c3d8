# Some of a table's own columns: for posteriors, predictions and filling empty cells.
name: columns
_target_: fmrun.conditions.columns.Columns
columns: null  # those that are given; null learns every subset
