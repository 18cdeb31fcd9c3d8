# Rows of numbers, dates, categories and empty cells.
name: table
_target_: fmrun.modalities.table.Table
