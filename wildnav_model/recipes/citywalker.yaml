# The authors' model and schedule, for a GPU. The policy's defaults are theirs.
policy:
  kind: citywalker
training:
  epochs: 10
  batch_size: 32
  device_batch_size: 32
  learning_rate: 2.0e-4
  redrawn_goal_share: 0.7
  loader_workers: 4
