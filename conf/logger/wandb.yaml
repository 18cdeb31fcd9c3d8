# Those, and Weights & Biases.
name: wandb
project: fmrun
entity: null
mode: null  # online or offline; null follows WANDB_MODE
