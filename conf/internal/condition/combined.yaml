# What condition=[A,B] means. Each of its settings is a condition.
name: combined
_target_: fmrun.conditions.combined.Combined
