"""GroundingDINO: a detector that finds whatever the vocabulary names."""
