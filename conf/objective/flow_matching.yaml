# Regress the path's target. weighting= and penalty= shape the loss.
name: flow_matching
_target_: fmrun.objectives.flow_matching.FlowMatching
