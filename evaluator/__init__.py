"""Batch evaluation of language models."""
