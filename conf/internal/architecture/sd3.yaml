# An imported Stable Diffusion 3's transformer.
name: sd3
_target_: fmrun.nets.sd3.SD3
config: ???  # as in its config.json
text_tokens: ???  # that every prompt is padded to
train_steps: ???  # its scheduler's number of timesteps
shift: ???  # and its scheduler's shift
checkpointing: true  # recompute activations in the backward pass, to save memory
