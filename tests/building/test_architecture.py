"""Numba builds only for the architecture that it runs on."""

ON_ARM = """
import llvmlite.binding
llvmlite.binding.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
from jitwarm.cli import main
main()
"""


def test_a_level_of_another_architecture_is_refused(project):
    project.write({"arm.py": ON_ARM, "empty.yaml": "functions: []", "level.yaml": "cpu: [x86-64]\nfunctions: []"})
    by_option = project.python("arm.py", "warm", "empty.yaml", "--cpu", "x86-64-v3", status=2).stderr
    assert "--cpu" in by_option and "cannot build for x86-64-v3 on aarch64" in by_option
    by_manifest = project.python("arm.py", "warm", "level.yaml", status=2).stderr
    assert "level.yaml" in by_manifest and "cannot build for x86-64 on aarch64" in by_manifest
