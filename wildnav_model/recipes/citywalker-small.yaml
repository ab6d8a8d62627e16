# CityWalker for an hour of video and a laptop's CPU. docs/models.md gives the reason for each departure.
policy:
  kind: citywalker
  backbone: facebook/dinov2-small
  picture_size: [224, 126]
  vision_layers: 4
  grid: [8, 5]
  width: 64
  layers: 1
  heads: 4
  dropout: 0.0
  corrects_velocity: true
  orientation_weight: 0.2
  arrival_weight: 0.05
  meta_action_weight: 0.02
  onward_weight: 0.5
training:
  epochs: 60
  least_steps: 100
  batch_size: 64
  device_batch_size: 64
  learning_rate: 3.0e-3
  weight_decay: 0.1
  redrawn_goal_share: 0.9
  mirror: true
