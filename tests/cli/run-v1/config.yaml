data:
  name: file
  root: null
  path: /home/user/project/ring.npz
  normalize: true
model:
  _target_: nearhop.nn.GCN
  outputs: 3
  layers: 2
  hidden: 4
  dropout: 0
  input_dropout: 0.0
  norm: batch
  residual: false
  activation: relu
seed: 0
kernel: auto
train:
  epochs: 20
  eval_every: 1
  patience: null
  loss:
    _target_: null
optimizer:
  _target_: optax.adam
  lr: 0.1
  schedule: constant
  warmup: 0
  clip: null
  l2: 0.0
  l2_modules: null
