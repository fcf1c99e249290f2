"""jitwarm inside a program: what is turned on, and making the signatures of a manifest ready there."""
