# A lopsided U that favours the source's end, where a single step starts.
name: early
sharpness: 4.0
centre: 0.8  # the rarest time
