"""Models of events that spread over shared sources."""
