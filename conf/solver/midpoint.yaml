# Second order, two evaluations a step.
name: midpoint
