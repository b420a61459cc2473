"""A progress bar with time left, on a terminal only."""

import sys
from typing import Self

BAR = "{desc}: {percentage:3.0f}%|{bar}| {n_fmt} of {total_fmt}, {remaining} left"
COUNTER = "{desc}: {n_fmt}"


class ProgressBar:
    def __init__(self, doing: str, total: int | None = 0) -> None:
        """With None for the total, it only counts."""
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            shape, total = (COUNTER, None) if total is None else (BAR, total or 1)
            self._bar = tqdm(desc=doing, total=total, bar_format=shape, leave=False, dynamic_ncols=True)

    def show(self, done: int, total: int, seconds_left: int | None = None) -> None:
        """Without `seconds_left`, the time left is estimated from the pace so far."""
        if self._bar is not None:
            left = "{remaining}" if seconds_left is None else self._bar.format_interval(seconds_left)
            self._bar.bar_format = BAR.replace("{remaining}", left)
            self._bar.total = max(total, 1)
            self._bar.update(done - self._bar.n)

    def tick(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
