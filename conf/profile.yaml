defaults:
  - _self_
  - train

profile:
  mode: training          # training (an epoch) or inference (an evaluation)
  seconds: 1.0            # about how long to trace for, within 4 to 100 steps
