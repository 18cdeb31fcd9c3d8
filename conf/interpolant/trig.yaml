# A quarter circle.
name: trig
