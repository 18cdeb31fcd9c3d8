# Standard normal noise.
name: gaussian
