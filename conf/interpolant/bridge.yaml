# A Brownian bridge.
name: bridge
_target_: fmrun.flow.interpolants.Bridge
sigma: 0.5  # the noise is sigma sqrt(t (1 - t))
