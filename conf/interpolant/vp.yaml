# DDPM's variance-preserving path.
name: vp
schedule: linear  # or cosine
