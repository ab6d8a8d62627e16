"""A run in the form that another runtime takes: ONNX, or a language model without adapters."""
