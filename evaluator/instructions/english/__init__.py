"""Sentences, tokens, tags and languages, as NLTK and langdetect find them. Libraries and data load on first use."""
