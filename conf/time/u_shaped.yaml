# Mostly the ends.
name: u_shaped
_target_: fmrun.flow.times.UShaped
sharpness: 4.0  # how much the ends are favoured
centre: 0.5  # the rarest time
