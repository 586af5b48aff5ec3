"""Finds sub-actions: the embedding of stage one, and the Node Attention Module on top of it."""
