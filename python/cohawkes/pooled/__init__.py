"""One process for all sequences without sources."""
