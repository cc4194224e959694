"""Ready-made problem files."""
