"""One Ray Train loop, and a small recipe for each model."""
