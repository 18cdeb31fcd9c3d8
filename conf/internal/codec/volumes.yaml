# Real numbers along three axes, as (channels, frames, height, width).
name: volumes
_target_: fmrun.modalities.volumes.Volumes
