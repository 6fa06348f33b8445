"""Sums up a run from its tables and its manifest, and from nothing else."""
