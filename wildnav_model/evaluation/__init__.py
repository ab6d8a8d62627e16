"""Predictions, their errors, and the tables made of them."""
