# Adams-Bashforth, one evaluation a step.
name: multistep
_target_: fmrun.flow.solvers.Multistep
order: 2  # how many velocities a step uses, from 1 to 4
correct: true  # redo each step with the next velocity, which adds an order
