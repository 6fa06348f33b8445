"""Programs and files that are fetched on first use and kept: llama-server, weights and files from the hub."""
