"""The run folder: one writer, a journal sealed into Parquet, and readers that see both."""
