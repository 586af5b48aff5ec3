"""From annotations and videos to batches. Knows nothing of models or training."""
