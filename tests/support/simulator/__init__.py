"""Drives the real engine from a seed, with fake workers and a fake clock, and checks the promises after each step.

A failure names its seed, and `scripts/soak simulate --seed N --runs 1` replays it.
"""
