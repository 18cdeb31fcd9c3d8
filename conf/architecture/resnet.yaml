# A residual perceptron with normalised blocks, for tables.
name: resnet
_target_: fmrun.nets.resnet.ResNet
size: null  # tiny, small or base, whose values the options left null take; null suits the table
width: null  # of the hidden layers
depth: null  # the number of blocks
octaves: null  # frequencies at which each coordinate also enters as a wave
waves: null  # further ones in random directions, which fade in as the noise falls; null has them with dataset.space
dropout: 0.0  # within each block
