"""Suites bring cases, the prompt for each, and the metrics that score the replies."""
