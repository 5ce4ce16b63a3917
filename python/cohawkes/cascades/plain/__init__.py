"""The plain vanilla and coarse models, whose fits have solvers of their own."""
