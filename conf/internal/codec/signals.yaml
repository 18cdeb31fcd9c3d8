# Real numbers along one axis, as (channels, length).
name: signals
_target_: fmrun.modalities.signals.Signals
