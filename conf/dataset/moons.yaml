# @package _global_
defaults:
  - /source@dataset: moons
