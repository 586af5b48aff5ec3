"""The steps of a run. Commands put them in order, and no stage calls another."""
