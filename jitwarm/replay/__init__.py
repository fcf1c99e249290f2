"""An intrinsic, template, lowering or boxer is known by what it does: a load calls it again, and compares."""
