defaults:
  - /stage/optimization@_here_
  - /stage/guided@_here_
  - /time: early
  - _self_

penalty: huber  # the norm of the error, or squared
rounds: 1  # steps= is per round; minutes= bounds them all
pairs: null  # per round; null is a sixth of the examples seen, or what fits in pair_share
pair_share: 0.3  # of minutes=, for making pairs
nfe: null  # the teacher's evaluations per pair; null is 8, or 64 for an MLP, whose pairs cost little
inverted: 0.0  # the share of pairs that run backwards from real data
guidance: 1.0  # bake this guidance into the student
distill: null  # finally distil to this many steps, and no other
