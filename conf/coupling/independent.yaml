# Random pairs.
name: independent
_target_: fmrun.flow.couplings.Independent
