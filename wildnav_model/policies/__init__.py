"""The networks, and the formulas that they are compared with."""
