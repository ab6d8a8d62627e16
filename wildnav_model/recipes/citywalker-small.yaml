# CityWalker for an hour of video and a laptop's CPU. docs/citywalker.md gives the reason for each departure.
policy:
  kind: citywalker
  backbone: facebook/dinov2-small
  picture_size: [224, 126]
  vision_layers: 4
  grid: [8, 5]
  width: 48
  layers: 2
  heads: 4
  dropout: 0.0
  corrects_velocity: true
  orientation_weight: 0.2
  arrival_weight: 0.05
  meta_action_weight: 0.02
training:
  epochs: 30
  least_steps: 100
  learning_rate: 2.0e-3
  weight_decay: 0.1
  redrawn_goal_share: 0.8
  mirror: true
