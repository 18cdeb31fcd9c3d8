# Row i of the source, or its file of the same name, belongs to that of the data.
name: paired
_target_: fmrun.flow.couplings.Paired
