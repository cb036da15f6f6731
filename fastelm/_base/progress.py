"""A progress bar on standard error, or nothing."""

from typing import Any

from .forking import no_fork


class Progress:
    def __init__(self, shown: bool) -> None:
        self._bar: Any = None
        if shown:
            with no_fork:
                from tqdm import tqdm

            class Bar(tqdm):
                monitor_interval = 0  # or tqdm leaves a thread behind

            Bar.set_lock(no_fork)  # tqdm's own would stay held in a forked child
            layout = "{desc:<12}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            self._bar = Bar(total=1, desc="starting", bar_format=layout, leave=False)

    def start(self, stage: str, total: float) -> None:
        if self._bar is not None:
            self._bar.set_description_str(stage, refresh=False)
            self._bar.reset(total)

    def advance(self, amount: float) -> None:
        if self._bar is not None:
            self._bar.update(min(amount, self._bar.total - self._bar.n))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
