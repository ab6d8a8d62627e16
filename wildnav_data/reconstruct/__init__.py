"""From pixels to a path in metres: odometry, calibration, the ground plane and scale."""
