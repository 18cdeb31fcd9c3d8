# A residual perceptron, for points and tables.
name: mlp
size: tiny  # tiny, small or base. An option left null takes the size's value.
width: null
depth: null
octaves: null  # Frequencies at which each coordinate also enters as a wave.
dropout: 0.0
