"""Rows and successors, Bellman solvers and policy losses."""
