# The latents of a diffusers autoencoder.
name: vae
model: stabilityai/sd-vae-ft-mse  # a Hugging Face name or a folder
