"""YAML as people write it: read with line numbers, and edited without losing comments."""
