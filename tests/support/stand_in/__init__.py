"""A stand-in for NVIDIA's driver, backed by the emulator.

It takes the place of libcuda, so the real cuda-bindings is under test too. Its times are made up, and its
name keeps them out of every table.
"""

import json
import os
from pathlib import Path

_HERE = Path(__file__).parent


class StandIn:
    """Processes that the test starts find a GPU. `configure` takes the fields of `driver.Settings`."""

    def __init__(self, monkeypatch, folder):
        self._monkeypatch, self._log = monkeypatch, folder / "stand-in.log"
        folders = [_HERE / "startup", _HERE.parent.parent, os.environ.get("PYTHONPATH")]
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, filter(None, folders))))
        self.configure()

    def configure(self, **settings):
        self._monkeypatch.setenv("MAPO_STAND_IN", json.dumps({"log": str(self._log), **settings}))

    def work(self):
        """What has been queued so far, in order: kernels by name, "copy" and "event"."""
        return self._log.read_text().split()
