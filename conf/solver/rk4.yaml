# Fourth order, four evaluations a step.
name: rk4
