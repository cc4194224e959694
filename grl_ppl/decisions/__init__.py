"""From a posterior to a decision."""
