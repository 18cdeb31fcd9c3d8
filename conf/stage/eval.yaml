defaults:
  - _self_
  - /stage/solving@_here_

nfe: null  # one or a list; null is a curve that suits the data
solvers: []  # a curve for each; also written solver=[euler,heun]
guidance: 1.0  # one scale or a list
n: null  # samples per score; null is 50,000 pictures on a GPU, 1,000 on a CPU, or 2,000 points
features: auto  # inception, dinov2-small, dinov2-large, raw or none; auto is inception for pictures
weights: null  # the feature network's weights, in place of a download
resolution: null  # the side at which DINOv2 sees pictures; null is 224
reference_nfe: null  # also measure how far each sample is from a solve with this many evaluations
geometry: true  # also measure straightness, path energy, transport cost and the adaptive NFE
likelihood: false  # true, exact or hutchinson
samples: null  # score this file or folder in place of a model
