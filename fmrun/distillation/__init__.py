"""What `reflow` and `distill` need besides ordinary training."""
