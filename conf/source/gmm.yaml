# A Gaussian mixture whose density is known exactly.
name: gmm
_target_: fmrun.data.builtin.points.gmm
size: 100000  # training points; 10,000 more are held out
scale: 1.0  # multiplies the coordinates
dimensions: 2  # of a point
components: 5  # Gaussians in the mixture
