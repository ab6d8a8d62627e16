"""From frames to a path in metres.

tracker (with features and optical_flow) gives tracks. solve (with shots, points, bundle and normal_equations) gives a
solution, and calibration pools its lens over the video. refinement, external_poses or model_runs then give posed
runs, from which estimate (with ground_plane) finds the motion in camera heights. scale turns those into metres.
"""
