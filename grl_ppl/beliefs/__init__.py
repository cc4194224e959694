"""Closed-form beliefs: mixtures of Dirichlets that are fitted, updated and saved."""
