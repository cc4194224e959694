"""The NumPyro model, and the couplings between θ and the expert's policy."""
