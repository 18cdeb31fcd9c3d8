# The settings of chained stages, each under its name.
defaults:
  - stage/sample@sample
  - stage/eval@eval
  - stage/tune@tune
  - stage/reflow@reflow
  - _self_

then: []  # stages to run next, such as [eval,reflow,eval]; set theirs as eval.nfe=[1,4]
export: {}
