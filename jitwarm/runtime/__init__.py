"""jitwarm inside a program: which features are on, and warming a manifest's signatures in that process."""
