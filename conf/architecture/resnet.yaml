# A residual perceptron with normalised blocks, for tables.
name: resnet
_target_: fmrun.nets.resnet.ResNet
size: tiny  # tiny, small or base; an option left null takes the size's value, or one that suits the table
width: null  # of the hidden layers
depth: null  # the number of blocks
octaves: null  # frequencies at which each coordinate also enters as a wave
dropout: 0.0  # within each block
