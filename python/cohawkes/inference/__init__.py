"""E and M steps, mini-batches and optimisers, on arrays."""
