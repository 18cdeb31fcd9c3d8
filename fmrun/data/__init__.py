"""Datasets in their own units, and the codecs that take them to the space a model works in."""
