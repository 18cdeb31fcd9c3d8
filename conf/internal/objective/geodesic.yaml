# What dataset.space=sphere and torus train by.
name: geodesic
_target_: fmrun.objectives.geodesic.Geodesic
