"""The job file: its keys, and reading it so that every mistake names its line."""
