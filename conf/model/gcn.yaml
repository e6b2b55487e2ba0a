_target_: nearhop.nn.GCN  # or your own Flax module; +model.KEY=VALUE sets a field of it
layers: 2
hidden: 64                # the total over heads
dropout: 0.5              # after each hidden layer
input_dropout: 0.0
norm: none                # none, batch or layer
residual: false
activation: relu
heads: 4                  # gat and gatv2 only, like the next two
output_heads: 1
attention_dropout: 0.0
