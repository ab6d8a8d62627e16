# The paper's WILD-Nav-inst: the query stands before the rationale, so a plan takes one pass. Sized for 32 GB V100s.
policy:
  kind: wildnav
  backbone: Qwen/Qwen3.5-4B
  variant: inst
  frozen_precision: auto
  activation_checkpointing: true
training:
  epochs: 2
  batch_size: 64
  device_batch_size: 4
  learning_rate: 1.0e-4
  head_learning_rate: 5.0e-4
  # bf16, or fp32 on a V100. Qwen3.5's delta-rule layers are reported to give NaN gradients in fp16.
  precision: auto
  zero_stage: 2
  # Features take 573 kB a frame: a terabyte for 500 hours.
  cache_features: false
  loader_workers: 2
  checkpoint_minutes: 30
