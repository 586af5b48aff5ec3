"""Scores a trained model, and the baselines that it has to beat."""
