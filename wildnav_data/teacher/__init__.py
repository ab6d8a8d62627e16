"""Rationales, written by rule or by the teacher: a vision-language model behind an OpenAI-compatible server."""
