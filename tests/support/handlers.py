"""Find the exception handlers in jitwarm's source that could hide a bug from JITWARM_DEBUG=raise."""

import ast

from jitwarm.core import bugs

CATCH_ALL = {"BaseException", "Exception"}
KINDS_OF_BUG = {kind.__name__ for kind in bugs.KINDS} | {"ArithmeticError", "LookupError"}
CHECKS = {"faults.contain", "faults.expected", "faults.must_raise", "faults.unexpected"}


class Module:
    def __init__(self, text):
        self.tree = ast.parse(text)
        nodes = list(ast.walk(self.tree))
        self._own_names = {"self"} | {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jitwarm"):
                self._own_names |= {alias.asname or alias.name for alias in node.names}
        self._tuples = {
            ast.unparse(node.targets[0]): node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Tuple)
        }

    def hiding(self):
        """The name of the function around each such handler."""
        return list(self._hiding(self.tree, "<module>"))

    def _hiding(self, node, function):
        function = node.name if isinstance(node, ast.FunctionDef) else function
        if isinstance(node, ast.Try):
            yield from (function for each in node.handlers if self._hides(each, node.body))
        elif isinstance(node, ast.With):
            for call in calls(*(item.context_expr for item in node.items)):
                if ast.unparse(call.func).endswith("tolerate") and self._excuses_bugs(call.args, node.body):
                    yield function
        for child in ast.iter_child_nodes(node):
            yield from self._hiding(child, function)

    def _hides(self, handler, body):
        last = handler.body[-1]
        if isinstance(last, ast.Raise) and last.exc is None:
            return False
        checks = [call for call in calls(*handler.body) if ast.unparse(call.func) in CHECKS]
        if checks:
            return any(self._excuses_bugs(call.args[1:], body) for call in checks)
        return not handler.type or CATCH_ALL & self._kinds([handler.type]) or self._excuses_bugs([handler.type], body)

    def _excuses_bugs(self, kinds, body):
        """Whether a kind such as TypeError is caught on purpose around a call of one of jitwarm's functions."""
        roots = {ast.unparse(call.func).partition(".")[0] for call in calls(*body)}
        return self._kinds(kinds) & KINDS_OF_BUG and roots & self._own_names

    def _kinds(self, nodes):
        names = {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}
        return names.union(*(self._kinds([self._tuples[name]]) for name in names & self._tuples.keys()))


def calls(*nodes):
    return [each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call)]
