"""Run a script in a real process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """
import hashlib, os, sys
import numpy as np
import fastelm

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 6))
y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=1500) > 3

def fingerprint(n_jobs=None, method="balanced"):
    model = fastelm.fit(X, y, method=method, n_networks=4, random_state=0, n_jobs=n_jobs)
    return hashlib.sha256(model.predict_proba(X, n_jobs=n_jobs).tobytes()).hexdigest()
"""


def start(folder, script, env=None, prefix=(), **options):
    """`env` adds to the environment; a value of None removes a variable."""
    path = Path(folder) / f"script_{abs(hash(script))}.py"
    if not path.exists():
        path.write_text(PRELUDE + textwrap.dedent(script))
    merged = {**os.environ, "OMP_NUM_THREADS": None, **(env or {})}
    return subprocess.Popen(
        [*prefix, sys.executable, path],
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.split()


def run(folder, script, env=None, **options):
    return finish(start(folder, script, env, **options))
