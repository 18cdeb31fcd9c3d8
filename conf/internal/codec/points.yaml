# Vectors, and arrays with no layout that a network could use.
name: points
_target_: fmrun.modalities.points.Points
