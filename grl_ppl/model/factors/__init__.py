"""The kinds of knowledge, one in each file."""
