"""Imports pretrained weights from PyTorch checkpoints."""
