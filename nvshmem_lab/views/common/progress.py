"""A progress bar that leaves nothing behind, in a notebook or in a terminal."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .live import has_widgets, shown_temporarily

if TYPE_CHECKING:
    from tqdm.std import tqdm


@contextlib.contextmanager
def progress_bar(total: int, unit: str) -> Iterator[tqdm]:
    if has_widgets():
        from tqdm.notebook import tqdm as widget_bar

        # tqdm's own display would leave a text form, with times in it, in the saved notebook.
        bar = widget_bar(total=total, unit=unit, display=False)
        with shown_temporarily(bar.container), bar:
            yield bar
    else:
        from tqdm.std import tqdm as text_bar

        is_terminal = bool(sys.stderr and sys.stderr.isatty())
        with text_bar(total=total, unit=unit, leave=False, disable=not is_terminal) as bar:
            yield bar
