"""An intrinsic, template, lowering or boxer is tracked by its output: a load calls it again, and compares."""
