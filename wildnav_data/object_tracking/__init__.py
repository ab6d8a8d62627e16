"""Ids and velocities of detected objects. Start at tracker.py."""
