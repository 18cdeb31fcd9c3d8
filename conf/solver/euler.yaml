# First order, one evaluation a step.
name: euler
