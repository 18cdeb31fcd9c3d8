"""Flow matching, stochastic interpolants and rectified flow."""
