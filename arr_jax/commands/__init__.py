"""The commands as Python functions. They alone turn a config into an `Experiment`."""
