"""What `check`, `sample` and `fit` found, as data, sentences and plots."""
