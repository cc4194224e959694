"""Results as data, sentences, plots and pages."""
