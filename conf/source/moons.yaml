# Two interleaved half circles in the plane.
name: moons
_target_: fmrun.data.builtin.points.moons
size: 100000  # training points; 10,000 more are held out
scale: 1.0  # multiplies the coordinates
noise: 0.05  # the scatter around half circles of radius 1
