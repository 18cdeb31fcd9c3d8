# 8-bit pictures.
name: pictures
_target_: fmrun.modalities.pictures.Pictures
