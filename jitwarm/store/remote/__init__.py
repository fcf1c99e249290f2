"""A store behind an fsspec URL. docs/formats.md describes its files."""
