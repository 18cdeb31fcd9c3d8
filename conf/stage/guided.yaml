guidance_interval: [0.0, 1.0]  # the times at which guidance applies
