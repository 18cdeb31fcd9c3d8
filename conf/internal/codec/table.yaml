# Rows with named columns.
name: table
_target_: fmrun.modalities.table.Table
