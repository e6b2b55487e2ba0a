data:
  name: file
  root: null
  path: /home/user/project/ring.npz
  normalize: false
  communities: null
  train_fraction: null
  split_seed: 0
  nodes: null
  id: null
  label: null
  label_type: null
  unlabelled: null
  features: null
  ignore: null
  fill: null
  split: null
  sender: null
  receiver: null
  weight: null
  undirected: null
  header: null
  decimal: null
  encoding: null
model:
  _target_: nearhop.nn.GCN
  outputs: 3
  layers: 1
  hidden: 64
  dropout: 0.5
  input_dropout: 0.3
  norm: none
  residual: false
  activation: relu
task:
  name: node
  kind: auto
  metric: auto
  embedding: 64
  val: null
  test: null
  negatives: null
sampler:
  name: full
  fanout: null
  batch: null
cache:
  name: auto
  fraction: null
pool:
  devices: 1
  partition: metis
  exchange: auto
  cluster: null
  coordinator: null
  processes: null
  process: null
  timeout: 60
seed: 0
kernel: xla
prune: auto
paths: prepared
features: auto
train:
  epochs: 4
  eval_every: 1
  patience: null
  loss:
    _target_: null
optimizer:
  _target_: optax.adam
  lr: 0.01
  schedule: constant
  warmup: 0
  clip: null
  l2: 0.0
  l2_modules: null
checkpoint:
  seconds: 60
