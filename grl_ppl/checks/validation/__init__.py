"""Is a claimed closed form the posterior of a NumPyro model? For any model."""
