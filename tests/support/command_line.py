"""Running `mapo` in this process, as its console script does."""

import json
import signal
import sys
from dataclasses import dataclass

import pytest

from mapo.cli.main import main


@dataclass
class Answer:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mapo", *map(str, words)])
        monkeypatch.setattr(signal, "signal", lambda *_: None)
        monkeypatch.delenv("MAPO_DEBUG", raising=False)
        with pytest.raises(SystemExit) as exit_:
            main()
        return Answer(exit_.value.code or 0, *capsys.readouterr())

    return run
