# History and goal alone. What a policy gains over this, it gains from its images.
policy:
  kind: blind
training:
  epochs: 10
  least_steps: 3000
  batch_size: 64
  device_batch_size: 64
  learning_rate: 3.0e-3
  weight_decay: 0.05
  redrawn_goal_share: 0.9
  mirror: true
