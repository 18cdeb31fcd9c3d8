# Latitudes and longitudes.
name: sphere
_target_: fmrun.modalities.sphere.Sphere
