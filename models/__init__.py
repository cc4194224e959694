"""Ready-made problem files, and three worked models in Python.

`hiv_therapy`, `heart_transplants` and `stolen_bases` each give a problem a prior of its own.
"""
