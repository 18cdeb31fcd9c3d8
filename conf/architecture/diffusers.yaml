# A UNet2DModel from Hugging Face's diffusers, without conditions.
name: diffusers
_target_: fmrun.nets.diffusers.DiffusersUNet
config: null  # the model's settings, as in its config.json; null gives a small one that fits the data
train_steps: 1000  # the number of timesteps that t is spread over
