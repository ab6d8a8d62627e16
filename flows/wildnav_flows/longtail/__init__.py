"""The long-tail loop: mine, fine-tune, and compare."""
