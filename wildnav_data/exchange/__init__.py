"""Other formats: robot logs in, and the layouts of other training code out."""
