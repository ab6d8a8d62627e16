"""The wildnav-model command."""
