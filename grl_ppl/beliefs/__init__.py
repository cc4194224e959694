"""Closed-form mixtures of Dirichlets, and their files."""
