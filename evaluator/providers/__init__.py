"""Model APIs. Each turns a request into one attempt and whatever comes back into a reply or a failure."""
