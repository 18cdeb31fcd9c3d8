# The gradient of x_t's log-density.
name: score
