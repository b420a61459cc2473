"""The real office and two real stands on a real MinIO, taken through a seeded evening of steps in any order.

`oracle` says from the steps alone who may have each photo. `steps` holds what can happen, and `checks` what must be
true after each step and once things are quiet. To add either, write a function there, with that file's decorator.

The seed fixes the kinds of step and their order. The stands' threads run freely, so the timing differs between runs.
"""

import random

from tests.support.model import checks, links, steps  # noqa: F401  # importing links adds its steps and checks
from tests.support.model.world import World


def run(server, folder, seed, kinds, stands_under=()):
    """Raises AssertionError, with the story of the evening so far as its note."""
    with World(server, folder, random.Random(seed), stands_under) as world:
        try:
            steps.open_the_evening(world)
            for kind in kinds:
                steps.KINDS[kind].take(world)
                checks.after_a_step(world)
            steps.let_things_settle(world)
            checks.once_quiet(world)
        except AssertionError as failure:
            failure.add_note("\n  ".join([f"seed {seed}:", *world.story]))
            raise
    return world


def shuffled(seed, count):
    """That many kinds of step, or more: each kind comes at least once, and the others by their weights."""
    rng, names = random.Random(seed), list(steps.KINDS)
    kinds = names + rng.choices(names, [each.weight for each in steps.KINDS.values()], k=max(count - len(names), 0))
    rng.shuffle(kinds)
    return kinds
