"""Finds footage that repeats other footage: keys suggest where, and an alignment decides."""
