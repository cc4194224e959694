"""Distributions over transitions and rewards, before and after a conjugate update."""
