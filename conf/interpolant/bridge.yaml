# A Brownian bridge.
name: bridge
sigma: 0.5
