# Discrete flow matching, for dataset=sequences.
name: discrete
_target_: fmrun.objectives.discrete.Discrete
source: masked  # what a character is before it jumps to the data's: masked, or uniform for a random one
