defaults:
  - _self_
  - /stage/solving@_here_

n: null  # how many; null is 64 pictures or 2,000 points
nfe: null  # evaluations of the field per sample, spent exactly; null is 32
label: null  # a class by name or number, or a list; null follows the data's proportions
prompt: null  # text to draw from
prompts: null  # or a file with a prompt on each line
guidance: 1.0  # classifier-free guidance; 1 is none
start: null  # a file or folder of source points to start from
invert: false  # run backwards, from the data in start= to the source
trajectory: false  # also write trajectory.npz and trajectory.gif
