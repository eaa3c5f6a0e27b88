defaults:
  - auto
  - _self_

strategy: ddp
devices: auto  # on each node; data.batch_size is for each device
num_nodes: 1
