"""Plants one fault at a time, and runs tests that CI runs. Exits with 1 unless every fault is caught."""

import argparse
import contextlib
import io
import multiprocessing
import sys

import pytest

from tests.support.mutants import MUTANTS

TESTS = {
    "stand": ["tests/stand/test_simulator.py::test_the_promises_hold", "tests/stand/test_core.py"],
    "office": ["tests/office/test_rule.py"],
}


class FirstFailure:
    """A pytest plugin."""

    found = None

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.failed:
            self.found = f"{report.fspath.rpartition('/')[2]}: {report.longrepr.reprcrash.message.splitlines()[0][:70]}"


def failure_in(tests):
    failure = FirstFailure()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = pytest.main(["-x", "-p", "no:cacheprovider", *tests], plugins=[failure])
    if status != pytest.ExitCode.OK and not failure.found:
        raise RuntimeError(f"the tests could not run:\n{output.getvalue()}")
    return failure.found


def catcher_of(name):
    mutant = MUTANTS[name]
    mutant.plant()
    return failure_in(TESTS[mutant.module.partition(".")[0]])


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak mutants", description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="only faults with this in their name or module")
    words = parser.parse_args().words
    if not (names := [name for name, mutant in MUTANTS.items() if words in name or words in mutant.module]):
        parser.error("no fault has that in its name")
    programs = {MUTANTS[name].module.partition(".")[0] for name in names}
    caught = 0
    with multiprocessing.Pool(maxtasksperchild=1) as pool:  # a new process for each fault
        if failure := pool.apply(failure_in, [[test for program in sorted(programs) for test in TESTS[program]]]):
            sys.exit(f"The tests fail with no fault planted: {failure}")
        for name, catcher in zip(names, pool.imap(catcher_of, names), strict=True):
            print(f"{'caught' if catcher else 'MISSED'}  {name:56} {catcher or ''}", flush=True)
            caught += bool(catcher)
    print(f"{caught} of {len(names)} faults were caught")
    sys.exit(caught != len(names))


if __name__ == "__main__":
    main()
