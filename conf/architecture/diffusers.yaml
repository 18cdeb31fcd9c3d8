# A UNet2DModel from Hugging Face's diffusers, without conditions.
name: diffusers
config: null  # The model's settings, as in its config.json. Null gives a small one that fits the data.
train_steps: 1000  # The number of timesteps that t is spread over.
