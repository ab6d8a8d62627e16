"""Which of the videos in a run and a dataset is the original. Comparing footage is in screen/duplicates/."""
