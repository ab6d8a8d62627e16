# WILD-Nav-inst cut down for a laptop's CPU. docs/models.md gives the reason for each departure from the paper.
policy:
  kind: wildnav
  backbone: HuggingFaceTB/SmolVLM-256M-Instruct
  variant: inst
  picture_size: [256, 128]
  instruction: ""
  decimals: 0
  vision_layers: 2
  layers: 3
  language_weight: 0.05
  meta_action_weight: 0.1
  trajectory_loss: distance
  rationale_share: 0.03
  max_rationale_tokens: 96
  corrects: arc-to-goal
  standardise_states: true
  numbers_to_heads: true
  picture_to_heads: true
training:
  epochs: 2
  least_steps: 50
  batch_size: 16
  device_batch_size: 16
  learning_rate: 2.0e-4
  head_learning_rate: 1.0e-3
  validation_episodes: 128
  validations: 4
