"""Planning and attempts, driven directly in one process with real Numba and a real store."""

SETUP = """
import jitwarm
from numba import float64, int64
from jitwarm.cache.attempt import Attempt
from jitwarm.cache.plan import look_up
from jitwarm.core import events
from jitwarm.core.compiling import thread
from jitwarm.store.chain import stores
from jitwarm.targets.cpu.jit_request import JitRequest
jitwarm.enable()
K = 1
def fresh():
    "Functions with the same keys as any earlier ones, and nothing compiled."
    leaf = njit(lambda x: x + K)
    root = njit(lambda x: leaf(x) * 2)
    return leaf, root, JitRequest(root, (int64,))
fresh()[1](1)
"""


def test_planning(project):
    project.script(
        SETUP
        + """
leaf, root, request = fresh()
before = probe.passes.count
found = look_up(request)
assert [step.request.owner for step in found.plan.steps.values()] == [leaf, root] and found.step.entry.key == found.key
assert not leaf.signatures and not root.signatures and probe.passes.count == before, "planning changes nothing"

assert look_up(request, busy=frozenset([JitRequest(leaf, (int64,)).slot])).plan is None
assert look_up(JitRequest(root, (float64,))).plan is None
leaf(1)
assert [step.request.owner for step in look_up(request).plan.steps.values()] == [root], "the callee is in memory"

K = 2
changed = look_up(fresh()[2])
assert changed.plan is None and changed.key != found.key and "K was 1, is 2" in changed.reasons[0]
K = 1
callee_key = next(iter(found.plan.steps.values())).entry.key
for file in list(stores.main.folder.variants(callee_key)): stores.main.folder.remove(file)
assert [reason.name for reason in look_up(fresh()[2]).reasons] == ["callee-missing"]
"""
    )


def test_an_attempt(project):
    project.script(
        SETUP
        + """
class Heard(events.Subscriber):
    calls, refuse = [], False
    def admit(self, event, request):
        self.calls.append(("admit", event.outcome))
        if self.refuse: raise jitwarm.UnplannedCompileError("no")
    def finished(self, event, request):
        self.calls.append(("finished", event.outcome, len(event.children)))
events.subscribe(heard := Heard())

leaf, root, request = fresh()
with Attempt(request) as attempt:
    assert attempt.fetch().entry_point(1) == 4 and leaf.signatures, "a hit gives the result, and installs the callees"
assert heard.calls == [("admit", "load"), ("finished", "load", 1)]

heard.calls.clear()
request = JitRequest(root, (float64,))
with Attempt(request) as attempt:
    assert attempt.fetch() is None and thread.notes is attempt.notes, "a miss is observed"
    attempt.keep(request.compile_copy())
assert attempt.provenance.entry and look_up(JitRequest(fresh()[1], (float64,))).plan
assert heard.calls == [("admit", "compile"), ("finished", "compile", 1)]

heard.calls.clear()
heard.refuse = True
try:
    with Attempt(fresh()[2]) as attempt: attempt.fetch()
except jitwarm.UnplannedCompileError: pass
assert heard.calls == [("admit", "load"), ("finished", "refused", 0)] and not thread.open and thread.notes is None
"""
    )


def test_an_interrupt_at_any_step_of_a_load_leaves_the_function_usable(project):
    """Each fork is interrupted at another call into LLVM or of the engine's own linking code."""
    project.write({"lib.py": "leaf = njit(lambda x: x + 1)\nroot = njit(lambda x: leaf(x) * 2)"})
    project.jitwarm("run", "-c", "import lib; lib.root(1)")
    project.script("""
        import os, sys, jitwarm, lib
        jitwarm.enable()
        jitwarm.will_compile(lib.root, 1)
        def interrupted_at(step):
            def count(frame, event, argument):
                nonlocal step
                linkers = "jitwarm.linking", "jitwarm.cache.loading", "llvmlite.binding.exec"
                if frame.f_globals["__name__"].startswith(linkers):
                    step -= 1
                    if not step: raise KeyboardInterrupt
            sys.settrace(count)
            try: lib.root(1)
            except KeyboardInterrupt: return True
            finally: sys.settrace(None)
        for step in range(1, 1000):
            if not (child := os.fork()):
                was = interrupted_at(step)
                os._exit(1 if (lib.root(1), lib.leaf(1), probe.passes.count) != (4, 2, 0) else 0 if was else 2)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]): break
        assert status == 2 and step > 20, (step, status)
    """)


def test_the_hooks_wait_for_a_module_of_jitwarms_that_imports_numba(project):
    program = "import jitwarm.signature.spell, numba; numba.njit(lambda: 1)()"
    assert project.jitwarm("run", "-c", program).stderr == "" and project.store.exists()
