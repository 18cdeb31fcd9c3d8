"""Datasets that have a name: generated point clouds, and public pictures."""
