"""The rare and the hard episodes, and why a policy fails on them."""
