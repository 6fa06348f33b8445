"""Metrics turn a stored answer into a score."""
