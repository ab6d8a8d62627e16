"""The one-time conversion of a transformers detector to ONNX. Only this folder imports torch."""
