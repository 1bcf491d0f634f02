"""Array tools that know nothing of samples or models."""
