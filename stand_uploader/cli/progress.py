"""A progress bar with time left, on a terminal only."""

import sys
from typing import Self


class Progress:
    def __init__(self, doing: str, total: int = 0) -> None:
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            shape = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt} of {total_fmt}, {remaining} left"
            self._bar = tqdm(desc=doing, total=total or 1, bar_format=shape, leave=False, dynamic_ncols=True)

    def show(self, done: int, total: int) -> None:
        if self._bar is not None:
            self._bar.total = max(total, 1)
            self._bar.update(done - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
