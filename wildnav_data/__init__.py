"""The factory: first-person video in, navigation episodes out."""
