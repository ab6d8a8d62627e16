"""Kinds of scene in which the policy fails: HDBSCAN proposes them, and the whole corpus confirms them."""
