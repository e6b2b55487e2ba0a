# @package _global_
# Applies with hydra/sweeper=optuna, which would minimise, and stop at the first failed trial.
hydra:
  sweeper:
    direction: maximize
    max_failure_rate: 1.0
