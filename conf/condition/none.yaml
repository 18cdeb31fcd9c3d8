# Unconditional.
name: none
_target_: fmrun.conditions.none.Unconditional
