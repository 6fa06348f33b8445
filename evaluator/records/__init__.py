"""The plain values that every other part passes around."""
