# What all commands share.
defaults:
  - logger: csv
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

out: null  # where to write; null is a new folder under outputs/
devices: 1  # processes per machine: GPUs, or CPU processes
nodes: 1  # machines, under torchrun or srun
accelerator: auto  # cpu or cuda; auto takes GPUs if there are any
trust: false  # let a stored run import the classes that it names

# fmrun keeps its own folders and records, so Hydra's are turned off.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}
    subdir: .
