# What condition=snapshots trains by.
name: dynamics
_target_: fmrun.objectives.dynamics.Dynamics
