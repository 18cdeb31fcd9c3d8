"""Optimising a flow, on Lightning."""
