# A flow map: one model for 1, 2, 4 or any number of evaluations.
name: meanflow
_target_: fmrun.objectives.meanflow.MeanFlow
difference: 0.02  # the step in time, each way, over which the map's derivative is taken
