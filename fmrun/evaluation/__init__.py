"""Scoring a model, or samples from elsewhere, along a curve of NFEs."""
