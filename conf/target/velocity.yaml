# The rate of change of x_t.
name: velocity
