"""Writing a dataset: the commit protocol, the card and the checks of its files. `wildnav_format` reads it."""
