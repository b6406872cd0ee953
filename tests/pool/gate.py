"""A Device that stops in a chosen call. Workers import this file, so it imports little."""

import os
import threading
import time

VICTIM = 1


class GatedDevice:
    """A file named after a call stops the victim there once, for as long as `reached` exists.

    One named `kernel` stops nothing: `reached` appears when a launch has run for a moment.
    """

    def __init__(self, make_device, folder, pe, *descriptors):
        self._device, self._folder, self._is_victim = (
            make_device(pe, *descriptors),
            folder,
            pe == VICTIM,
        )

    def __getattr__(self, call):
        if call == "run" and self._is_armed("kernel"):
            threading.Timer(0.1, self._announce, ["kernel"]).start()
        elif self._is_armed(call):
            self._announce(call)
            while (self._folder / "reached").exists():
                time.sleep(0.01)
        return getattr(self._device, call)

    def _is_armed(self, name):
        return self._is_victim and (self._folder / name).exists()

    def _announce(self, name):
        (self._folder / name).write_text(str(os.getpid()))
        (self._folder / name).rename(self._folder / "reached")
