"""Closed-loop evaluation: a policy steers through rendered streets, and is judged by where that takes it."""
