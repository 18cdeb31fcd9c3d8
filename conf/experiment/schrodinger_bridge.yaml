# @package _global_
# A Brownian bridge over entropic OT pairs is the Schrödinger bridge (Tong et al., arXiv 2307.03672).
# Sample its paths with solver=sde solver.schedule=constant, and solver.noise at sigma^2 / 2.
defaults:
  - override /interpolant: bridge
  - override /coupling: sinkhorn
  - _self_

coupling:
  regularization: ${bridge_regularization:${interpolant.sigma}}
  absolute: true
