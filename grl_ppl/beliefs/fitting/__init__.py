"""Constructing a closed-form belief from the priors and the expert."""
