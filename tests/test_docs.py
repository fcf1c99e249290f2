"""The documentation's examples run, and its lists are complete."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import jitwarm
from jitwarm.manifest import loader
from jitwarm.signature.difference import DISTANCE

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
SOURCE = "\n".join(path.read_text() for path in sorted((ROOT / "jitwarm").rglob("*.py")))


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", ["tutorial.md", "why.md", "api.md", "interpret.md", "metrics.md"])
def test_the_examples_run_in_the_quickstart_folder(project, page):
    """In an expected line, times vary and "..." stands for anything."""
    if page == "metrics.md":
        pytest.importorskip("prometheus_client")
    shutil.copytree(ROOT / "examples" / "quickstart", project.folder, dirs_exist_ok=True)
    project.write({"manifest.yaml": blocks(DOCS / "tutorial.md", "yaml")[0][1]} if page != "tutorial.md" else {})
    for language, text in blocks(DOCS / page, "console", "python", "yaml"):
        if language == "yaml":
            assert project.read("manifest.yaml") == text
        elif language == "python":
            printed = project.write({"example.py": text}, prelude="").python("example.py").stdout
            assert all(line in printed for line in re.findall(r"^# > (.*)", text, re.MULTILINE)), printed
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text * (language == "console"), re.MULTILINE):
            words = shlex.split(command)
            env = dict(word.split("=") for word in words if re.match(r"[A-Z_]+=", word))
            program, *arguments = words[len(env) :]
            done = getattr(project, program)(*arguments, env=env, status=int("Error" in expected))
            for line in expected.splitlines():
                pattern = re.sub(r"\d+\\\.\d+\\ s", r"[\\d.]+ s", re.escape(line)).replace(r"\.\.\.", ".*")
                assert re.search(pattern, done.stdout + done.stderr), (command, line, done.stdout, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_manifests_load(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    for _, text in blocks(page, "yaml"):
        if "functions" in (data := yaml.safe_load(text)):
            assert loader.load({key: value for key, value in data.items() if key not in ("include", "paths")}).entries


def test_every_reason_and_warning_is_explained():
    calls = [node for node in ast.walk(ast.parse(SOURCE)) if getattr(getattr(node, "func", None), "id", "") == "Reason"]
    names = {call.args[1].value for call in calls if len(call.args) > 1 and isinstance(call.args[1], ast.Constant)}
    names |= {*DISTANCE, *re.findall(r' \[([a-z]+-[a-z-]+)\]"', SOURCE), *re.findall(r'_warn_once\(\s*"(.*?)"', SOURCE)}
    assert len(names) > 40
    explained = re.findall(r"^- (`.*?`): ", (DOCS / "messages.md").read_text(), re.MULTILINE)
    assert names == set(re.findall(r"`([a-z-]+)`", " ".join(explained)))


def test_every_name_option_and_page_is_listed():
    assert all(f"`{name}" in (DOCS / "api.md").read_text() for name in jitwarm.__all__)
    reference = (DOCS / "commands.md").read_text()
    for command in ("run", "record", "warm", "check"):
        usage = subprocess.check_output([sys.executable, "-m", "jitwarm", command, "--help"], text=True)
        assert all(option in reference for option in re.findall(r"--[a-z-]+", usage)), command
    assert all(f"docs/{page.name}" in (ROOT / "README.md").read_text() for page in DOCS.glob("*.md"))
