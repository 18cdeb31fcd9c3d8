# A transformer with a token for each position, for sequences.
name: transformer
_target_: fmrun.nets.characters.CharacterTransformer
size: null  # tiny, small or base, whose values the options left null take; null follows the budget
width: null  # of a token
depth: null  # the number of blocks
heads: null  # of attention
dropout: 0.0  # in the feed-forward layers
checkpointing: false  # recompute activations in the backward pass, to save memory
