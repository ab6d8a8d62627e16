"""Running wildnav-model, here or under Slurm, and the flow that trains."""
