"""Trained models: their settings, files and samples. Sampling never waits for Lightning."""
