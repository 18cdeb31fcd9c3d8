# The best that is known for this model and NFE.
name: auto
