"""The defaults, how configs are loaded and checked, and the `Experiment` that they resolve to."""
