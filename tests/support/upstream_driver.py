"""Run one module of a copy of Numba's tests, and append a line of JSON for each test to a file."""

import importlib
import json
import sys
import unittest


class Outcomes(unittest.TestResult):
    def note(self, test, fault):
        with open(sys.argv[2], "a") as file:
            print(json.dumps([test.id().removeprefix("copied."), fault]), file=file)

    def startTest(self, test):
        super().startTest(test)
        self.errors, self.failures = [], []
        self.note(test, "the process died")

    def stopTest(self, test):
        self.note(test, next((text for _, text in self.errors + self.failures), ""))


if __name__ == "__main__":
    unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"copied.{sys.argv[1]}")).run(Outcomes())
