"""From data to a model: `fit`, and the steps around the solvers."""
