# x_t = a x0 + b x1 + g z, from formulas in t such as "cos(pi * t / 2)".
name: custom
a: ???
b: ???
g: "0"
