"""Models from and for diffusers."""
