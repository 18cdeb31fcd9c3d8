# 8-bit clips.
name: clips
_target_: fmrun.modalities.clips.Clips
