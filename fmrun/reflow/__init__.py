"""What reflow needs besides ordinary training."""
