# Eight Gaussians on a circle.
name: gaussians8
_target_: fmrun.data.builtin.points.gaussians8
size: 100000  # training points; 10,000 more are held out
scale: 1.0  # multiplies the coordinates
noise: 0.1  # the deviation of each Gaussian, on a circle of radius 1.4
