"""From frames to a path in metres, in this order.

tracker (with features and optical_flow) gives tracks.
solve (with shots, stillness, points, bundle, inertia and normal_equations) gives a solution.
lens_changes (with free_lens and lens_shape) and narrow_lens check its lens, and calibration pools that over the video.
refinement, external_poses or model_runs give posed runs.
estimate (with ground_plane, hidden_ground, gait and upright) finds their motion in camera heights.
scale (with gps and path_fit) turns those into metres, and confidence (with clock) says how far to trust them.
"""
