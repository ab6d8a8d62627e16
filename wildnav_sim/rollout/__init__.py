"""Closed-loop evaluation: a policy steers through rendered streets, and is scored on success, collisions and SPL."""
