"""How large a manifest may be. Each limit is checked before the work that it bounds is done."""

FILE_BYTES = 32 * 2**20
NESTING = 64
VALUES = 2_000_000
ALIASED_VALUES = 1_000_000
SIGNATURES = 250_000
SIGNATURE_CHARACTERS = 64 * 2**20
NEIGHBOURS = 20_000
INCLUDE_DEPTH = 32
FAULTS = 200
