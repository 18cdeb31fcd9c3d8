# Real numbers on a grid, as (channels, height, width).
name: fields
_target_: fmrun.modalities.fields.Fields
