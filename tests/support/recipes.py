"""Reads the blocks of docs/recipes.md, so that the tests run what the manual says."""

import re
from pathlib import Path

RECIPES = (Path(__file__).parents[2] / "docs/recipes.md").read_text()


def block(heading, language):
    return re.search(rf"(?s)## {heading}\n.*?```{language}\n(.*?)```", RECIPES)[1]


def settings(heading):
    return dict(line.split("=") for line in block(heading, "ini").splitlines())
