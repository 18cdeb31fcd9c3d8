# Classifier-free guidance, at the scale that guidance= sets.
name: cfg
_target_: fmrun.flow.guidance.ClassifierFree
