"""Reads the manual's code blocks, so that tests run what it says."""

import re
import subprocess
import textwrap

from tests.support.minio_binary import ROOT


def documented(page, words, commit=None):
    """The one block with these words. With `commit`, as the manual had it then."""
    if commit:
        text = subprocess.check_output(["git", "show", f"{commit}:docs/{page}"], cwd=ROOT, text=True)
    else:
        text = (ROOT / "docs" / page).read_text()
    [block] = (each for each in re.findall(r"```\w*\n(.*?)```", text, re.DOTALL) if words in each)
    return textwrap.dedent(block)
