"""A simulator of seeded streets: rendered walks with exact poses and boxes, and closed-loop rollouts."""
