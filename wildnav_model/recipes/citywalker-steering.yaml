# citywalker-small for a closed loop, from hours of walks with recoveries. docs/models.md gives the reasons.
policy:
  kind: citywalker
  backbone: facebook/dinov2-small
  picture_size: [224, 126]
  vision_layers: 2
  grid: [16, 9]
  fine_patches: true
  latest_pictures: 3
  width: 96
  layers: 1
  heads: 4
  dropout: 0.0
  corrects_velocity: true
  history_noise_m: 0.06
  discount: 0.6
  orientation_weight: 0
  arrival_weight: 0
  feature_weight: 0
  onward_weight: 0.1
  occupancy_weight: 3.3
  clearance_weight: 0.6
training:
  epochs: 16
  least_steps: 100
  batch_size: 48
  device_batch_size: 48
  learning_rate: 2.5e-3
  weight_decay: 0.1
  redrawn_goal_share: 1.0
  near_goal_share: 0.2
