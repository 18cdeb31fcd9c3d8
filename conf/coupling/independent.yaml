# Random pairs.
name: independent
