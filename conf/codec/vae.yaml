# Pictures as the latents of a diffusers autoencoder.
name: vae
_target_: fmrun.modalities.latents.Latents
model: stabilityai/sd-vae-ft-mse  # a Hugging Face name or a folder
