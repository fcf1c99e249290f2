name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    # As root in Debian, .ci/run installs the programs that some tests need.
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # The tests install from this clone, which belongs to another user than the container's.
      - run: git config --global --add safe.directory '*'
      - run: .ci/run

  sessions:
    runs-on: ubuntu-latest
    outputs:
      list: ${{ steps.list.outputs.list }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: echo "list=$(pipx run nox --list --json | jq -c 'map({session, python})')" >> "$GITHUB_OUTPUT"

  nox:
    name: ${{ matrix.session }}
    needs: sessions
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.sessions.outputs.list) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pipx run nox --session "$SESSION"
        env:
          SESSION: ${{ matrix.session }}
