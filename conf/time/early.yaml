# A lopsided U that favours the source's end, where a single step starts.
name: early
_target_: fmrun.flow.times.UShaped
sharpness: 4.0  # how much the ends are favoured
centre: 0.8  # the rarest time
