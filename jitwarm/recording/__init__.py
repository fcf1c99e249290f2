"""Turn what a program compiled or loaded into a manifest."""
