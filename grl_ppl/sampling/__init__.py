"""Draws from the exact posterior, and the health of the chains that made them."""
