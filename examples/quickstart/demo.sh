#!/usr/bin/env bash
# Record, warm and run app.py, in a temporary copy with a store of its own.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/*.py "$work"
cd "$work"
export JITWARM_STORE="$work/store"
TIMEFORMAT='(%1R s)'

step() {
    printf '\n$ %s\n' "$*"
    time "$@"
}

step python app.py
step jitwarm record -o manifest.yaml --store off app.py
cat manifest.yaml
step jitwarm warm manifest.yaml
step jitwarm run --manifest manifest.yaml --strict app.py
