# A table's column of times: one flow through the population at each of them.
name: snapshots
_target_: fmrun.conditions.snapshots.Snapshots
column: time  # the column of times
noise: 0.05  # added to the paths that are learned, in deviations of each column
