"""What differs between Qwen3.5 and SmolVLM."""
