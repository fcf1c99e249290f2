"""The inventory of the GPU packages lists what the source uses, and what it lists is there."""

import ast
import importlib.util
import json

import pytest
from gpus import NO_GPU, PACKAGES, Driver
from support import source

from jitwarm.numba_api import inventory_gpu

GPU = source.ROOT / "targets" / "gpu"
FOLDERS = {"NUMBA_CUDA": "cuda", "NUMBA_CUDA_MLIR": "mlir", "NUMBA_DPEX": "dpex"}
NOT_THEIRS = {"_replace", "_asdict", "_callback", "_callbacks"}  # a named tuple's methods, and the ends of two names


@pytest.mark.parametrize("name", FOLDERS)
def test_it_lists_every_private_name_and_module_that_the_source_uses(name):
    package = getattr(inventory_gpu, name)
    patches, private_names, modules = package.inventory
    items = [
        *package.stand_ins,
        *(item for table in (patches, private_names) for each in table.values() for item in each),
    ]
    files = [*(GPU / FOLDERS[name]).glob("*.py"), *(GPU.glob("*.py") if package.target == "cuda" else ())]
    used = {
        word for path in files for word in {word for _, word in source.mentions(path)} - set(source.defined_in(path))
    }
    listed = {word for item in items for word in item.names.split()}
    assert set(filter(source.PRIVATE.fullmatch, used)) - NOT_THEIRS - listed == set()
    nodes = [node for path in files for node in source.nodes_that_run(path)]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and "." in node.module}
    assert [
        each for each in imported if each.startswith(("numba", "cuda")) and not each.startswith(tuple(modules))
    ] == []


def test_it_imports_no_gpu_package(project):
    program = "import sys, jitwarm.numba_api.inventory_gpu; print({'numba', 'cuda'} & set(sys.modules))"
    assert project.python("-c", program).stdout == "set()\n"


@pytest.mark.parametrize(("name", "installed"), [("NUMBA_CUDA", "numba_cuda"), ("NUMBA_CUDA_MLIR", "numba_cuda_mlir")])
def test_its_names_exist_and_it_lists_the_patches_that_are_made(project, name, installed):
    if not importlib.util.find_spec(installed):
        pytest.skip(f"needs {installed}")
    program = f"""
        import importlib, pkgutil, jitwarm
        from jitwarm.numba_api import hooks, inventory
        from jitwarm.numba_api.inventory_gpu import {name} as package
        from jitwarm.targets.gpu import devices

        def places(items):
            checked = (item for item in items if item.checked)
            return {{(pkgutil.resolve_name(item.owner), name) for item in checked for name in item.names.split()}}

        importlib.import_module(package.watched)
        jitwarm.enable()
        for layer, items in package.inventory.patches.items():
            assert set(hooks.hooked.installed[layer, package.watched].replaced) == places(items)
            places(package.inventory.private_names[layer])  # imports their modules, so that the check skips none
            inventory.check(package.inventory, layer)
        devices.stand_in("sm_90")
        unmade = places(package.stand_ins) - set(devices.builder.patches.replaced)
        assert {{name for _, name in unmade}} == {{"compile", "compile_device"}}  # only where nothing can be built
        assert set(devices.builder.patches.replaced) <= places(package.stand_ins)
    """
    project.script(program, env=NO_GPU)


@pytest.mark.slow
@pytest.mark.parametrize("package", PACKAGES)
def test_a_renamed_name_costs_only_the_kernels_store_and_one_warning(project, tmp_path, package):
    files = [*(GPU / {"numba": "cuda"}.get(package, "mlir")).glob("*.py"), *GPU.glob("*.py")]
    names = {
        word for path in files for word in {word for _, word in source.mentions(path)} - set(source.defined_in(path))
    }
    # The CPU's code uses some of the same names, and the renaming would break that too.
    names = sorted(set(filter(source.PRIVATE.fullmatch, names)) - NOT_THEIRS - source.private_names())
    env = Driver(tmp_path).env() | {"JITWARM_DEBUG": None}
    found = json.loads(project.python("-m", "gpu_renaming", package, *names, env=env, timeout=3600).stdout)
    wrong = {
        name: run
        for name, runs in found.items()
        for run in runs
        if set(run) != {"warnings", "cpu is stored"} or len(run["warnings"]) > 1 or not run["cpu is stored"]
    }
    assert not wrong, json.dumps(wrong, indent=1)
    assert sum(bool(runs[0]["warnings"]) for runs in found.values()) > 5
