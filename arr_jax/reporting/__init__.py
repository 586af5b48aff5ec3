"""Plots, and the page that `report` writes."""
