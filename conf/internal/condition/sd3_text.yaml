# What condition=text means for an imported Stable Diffusion 3: captions through its own encoders.
name: sd3_text
_target_: fmrun.conditions.sd3_text.SD3Text
dropout: 0.1  # how often training puts the empty prompt in a caption's place
truncate: false  # cut longer text rather than refuse it
parts: {}  # the tokenizers and encoders, by their folders and checksums
width: 0  # of a token
