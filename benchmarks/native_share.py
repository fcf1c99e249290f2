"""Print how many signatures of each manifest in signatures/ `jitwarm native` can build, and why not the rest.

It needs the libraries in workloads/requirements.txt. With a folder as its argument, it leaves the packages there.
"""

from __future__ import annotations

import collections
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import ROOT


def share(manifest: Path, folder: str) -> None:
    command = [sys.executable, "-m", "jitwarm", "native", manifest, "-o", f"{folder}/fast_{manifest.stem}", "--json"]
    done = subprocess.run([*command, "--ignore", "*"], capture_output=True, text=True)
    if done.returncode:  # nothing in it can be built
        done = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(done.stdout)
    refused = report["skipped"] + report["failed"]
    print(f"{manifest.stem}: {len(report['built'])} of {len(report['built']) + len(refused)}", flush=True)
    causes = (re.sub(r"^it is ignored; |.* is \S+\(.*\), ", "", each["reason"]) for each in refused)
    for cause, count in collections.Counter(causes).most_common():
        print(f"  {count}: {cause}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted((ROOT / "signatures").glob("*.yaml")):
            share(path, sys.argv[1] if sys.argv[1:] else scratch)
