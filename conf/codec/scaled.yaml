# A table of numbers, only shifted and scaled. That keeps its geometry, but not its bounds or whole numbers.
name: scaled
_target_: fmrun.modalities.scaled_table.ScaledTable
