"""Evidence that a posterior and a closed-form belief can be trusted."""
