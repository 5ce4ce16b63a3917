"""Cascade models with parts: their likelihood, and the choice among them."""
