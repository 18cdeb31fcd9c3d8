"""Frozen models from Hugging Face that encode data: autoencoders and text encoders."""
