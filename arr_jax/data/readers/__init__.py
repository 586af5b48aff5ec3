"""Annotation readers. Each turns one format into `Annotations`."""
