# @package _global_
defaults:
  - /source@dataset: sequences
  - override /architecture: dit
  - override /objective: discrete
