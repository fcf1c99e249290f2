"""Say what could still compile, from a manifest, the project's source and the store. Nothing is imported or run."""
