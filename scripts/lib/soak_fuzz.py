"""Feeds mangled pictures and videos to the walkers and the preview, until one fails or time is up."""

import argparse
import time
import warnings

from hypothesis import HealthCheck, given, settings

from tests.support.fuzzing import check_any_bytes, mangled


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    deadline, tried = time.monotonic() + parser.parse_args().minutes * 60, 0
    warnings.filterwarnings("ignore", module=r"PIL\.")

    @settings(max_examples=5000, deadline=20_000, database=None, suppress_health_check=[*HealthCheck])
    @given(mangled)
    def one_round(data):
        nonlocal tried
        tried += 1
        check_any_bytes(data)

    while time.monotonic() < deadline:
        one_round()
    print(f"{tried:,} inputs, no failure")


if __name__ == "__main__":
    main()
