"""Arguments, Hydra and launching."""
