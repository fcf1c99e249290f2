"""A store behind an fsspec URL. docs/sources.md describes its files."""
