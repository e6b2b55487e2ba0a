# What every command asks of Hydra. The commands print and record for themselves.
defaults:
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none
  - _self_

hydra:
  # Hydra would write here before the command has checked that the folder is free.
  output_subdir: null
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
  callbacks:
    new_folders:
      _target_: nearhop.cli.new_folders.NewFolders
    sweep_start:
      _target_: nearhop.cli.sweep_outcome.SweepStart
