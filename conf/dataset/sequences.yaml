# @package _global_
defaults:
  - /source@dataset: sequences
  - override /architecture: transformer
  - override /objective: discrete
