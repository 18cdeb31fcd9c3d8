# Euler-Maruyama, one evaluation a step.
name: sde
_target_: fmrun.flow.solvers.EulerMaruyama
noise: 1.0  # eps in dx = (u + eps score) dt + sqrt(2 eps) dW
schedule: fading  # with the noise level, or constant
