"""The loss, the optimiser, the step, the loop and its checkpoints."""
