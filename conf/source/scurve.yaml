# An S-shaped curve in the plane.
name: scurve
_target_: fmrun.data.builtin.points.scurve
size: 100000  # training points; 10,000 more are held out
scale: 1.0  # multiplies the coordinates
noise: 0.05  # the scatter around arcs of radius 1
