"""`cover`: call a function with each ordinary variation of its arguments, so that a recording sees them all."""
