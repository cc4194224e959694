"""Finite Markov decision processes: their layout, Bellman's equation and policy evaluation."""
