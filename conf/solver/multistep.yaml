# Adams-Bashforth, one evaluation a step.
name: multistep
order: 2
correct: true  # redo each step with the next velocity, which adds an order
