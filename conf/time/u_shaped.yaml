# Mostly the ends.
name: u_shaped
sharpness: 4.0
centre: 0.5  # the rarest time
