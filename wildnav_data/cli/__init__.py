"""The wildnav command."""
