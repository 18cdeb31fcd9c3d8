# Strings of characters, of unequal lengths.
name: sequences
_target_: fmrun.modalities.sequences.Sequences
