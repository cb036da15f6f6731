"""Run a command line in this process."""

import csv
import io
import json
import shlex
from typing import NamedTuple

from fastelm._cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def column(self, name):
        assert self.code == 0, self.err
        return [row[name] for row in csv.DictReader(io.StringIO(self.out))]

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def error(self, code=3):
        assert self.code == code and not self.out, self
        return self.err


def run_line(line, capsys):
    return Result(main(shlex.split(line)), *capsys.readouterr())


def use_small_blocks(monkeypatch, n_bytes):
    """Have files read and written so little at a time that a small one takes many blocks."""
    monkeypatch.setattr("fastelm._files.source.Source.block_bytes", n_bytes)
