defaults:
  - process
  - _self_
  - data: demo
  - model: gcn
  - task: node
  - sampler: full
  - cache: auto
  - pool: default
  - experiment: null

seed: 0
kernel: auto              # auto, xla or jit
prune: auto               # auto, both, backward or none
paths: prepared           # prepared once, or on_the_fly in every step
precision: float32        # bfloat16 rounds the operands of dense products
features: auto            # with a sampler: auto, device, host, store or pool

train:
  epochs: 200
  eval_every: 1           # epochs between evaluations
  patience: null          # stop after this many epochs without a better validation metric
  loss:
    _target_: null        # your loss(outputs, labels); null is the task's own

optimizer:
  _target_: optax.adam    # any optax optimiser; +optimizer.KEY=VALUE passes an argument
  lr: 0.01
  schedule: constant      # constant, cosine, linear, or {_target_: an optax schedule, ...}
  warmup: 0               # epochs over which the rate rises to lr
  clip: null              # the largest global norm of the gradient
  l2: 0.0                 # l2 * parameters is added to the gradient
  l2_modules: null        # the modules that l2 applies to, such as [conv_0]; null is all

checkpoint:
  seconds: 60             # between checkpoints, which resume=DIR goes on from; 0 is every epoch
