"""Fill a store from a manifest, in worker processes: probe what is stored, build the rest, and verify it."""
