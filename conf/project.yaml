defaults:
  - train
  - _self_

sizes: [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]  # the numbers of devices to project for
fabric:
  gigabits: 100           # a second, each way, on each device's link
  microseconds: 5         # the latency of one message
  duplex: true            # whether a device sends and receives at once; false for CPUs
