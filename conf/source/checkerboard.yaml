# The dark squares of a 4x4 board.
name: checkerboard
_target_: fmrun.data.builtin.points.checkerboard
size: 100000  # training points; 10,000 more are held out
scale: 1.0  # multiplies the coordinates
