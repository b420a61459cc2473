"""Runs the engine under the simulator, one seed after another."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.simulator.simulation import TROUBLED_STEPS, Simulation


def steps_of(seed):
    with TemporaryDirectory() as scratch:
        return Simulation(seed, Path(scratch)).run().steps


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak simulate", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--runs", type=int, default=1000, help=f"each has over {TROUBLED_STEPS} steps")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        steps = sum(pool.map(steps_of, range(options.seed, options.seed + options.runs)))
    print(f"{options.runs:,} seeds, {steps:,} steps: every promise held")


if __name__ == "__main__":
    main()
