# Your own CSV or Parquet table of numbers, with an optional label column.
name: table
_target_: fmrun.data.tables.table.read_table
path: ???
holdout: 0.1  # the fraction kept for evaluation, at most 10,000 examples
label: null  # the column of classes; null takes one called label or class, unless it holds a measurement
columns: null  # the columns to model; null takes all the others
separator: null  # null detects comma, semicolon, tab, bar or space
decimal: null  # point or comma; null detects it, but then allows no thousands separators
header: null  # the row of column names, counting from 1, or 0 for none; null detects it
