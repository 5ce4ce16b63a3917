"""Events, graphs and exposure: checked once, then packed for the core."""
