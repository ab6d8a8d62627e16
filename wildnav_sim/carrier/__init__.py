"""Whoever carries the camera: the route, the steering along it, and the gait."""
