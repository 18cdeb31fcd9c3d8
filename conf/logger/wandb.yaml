# Files in the run folder, and Weights & Biases.
name: wandb
project: fmrun  # on Weights & Biases
entity: null  # a team; null is your own
mode: null  # online or offline; null follows WANDB_MODE
