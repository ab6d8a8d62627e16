"""CityWalker (Liu et al., CVPR 2025): frozen DINOv2 features and coordinates through a transformer."""
