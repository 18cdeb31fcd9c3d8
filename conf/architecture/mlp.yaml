# A residual perceptron, for points and other vectors.
name: mlp
_target_: fmrun.nets.mlp.MLP
size: tiny  # tiny, small or base; an option left null takes the size's value
width: null  # of the hidden layers
depth: null  # the number of hidden layers
octaves: null  # frequencies at which each coordinate also enters as a wave
shortcut: null  # a gated path from input to output; null adds it if the width is under twice the features
dropout: 0.0  # after each hidden layer
