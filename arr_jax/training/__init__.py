"""The losses, the optimiser, the compiled step, and the loop that runs it."""
