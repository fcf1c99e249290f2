"""From a manifest's entry to the callable that it names, and back."""
