"""Optimisers, and what a long fit needs around it."""
