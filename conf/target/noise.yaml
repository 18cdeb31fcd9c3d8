# The unit noise in x_t.
name: noise
