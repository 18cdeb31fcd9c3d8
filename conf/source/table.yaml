# Your own CSV or Parquet table: numbers, categories, booleans, dates and empty cells.
name: table
_target_: fmrun.data.table.read_table
path: ???  # the file
holdout: 0.1  # the fraction kept for evaluation, at most 10,000 examples
label: null  # the column of classes; null takes one called label or class, unless it holds a measurement; false takes none
columns: null  # the columns to model; null takes all but identifiers and free text
types: null  # overrules how columns are read, as {zip:category,id:whole,notes:ignore}; also number, boolean, date, dmy, mdy
separator: null  # null detects comma, semicolon, tab, bar or space
decimal: null  # point or comma; null detects it, but then allows no thousands separators
header: null  # the row of column names, counting from 1, or 0 for none; null detects it
space: null  # sphere for a latitude and a longitude, or torus for angles
angles: null  # with space, degrees or radians; null detects it, where the values leave no doubt
given: null  # with space, the columns that are read beside the angles; training sets it to condition.columns
smoothing: null  # with space, scales the noise that keeps a long run from memorising its points; 0 is none
