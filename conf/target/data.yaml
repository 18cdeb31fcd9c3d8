# The data x1.
name: data
