"""A disk cache of compiled kernels that no state of the disk can break.

Numba's own cache raises on a damaged index, can be poisoned by racing processes, misses edits
to helpers in other files, and won't read a folder that it can't write. Here each kernel is one
checksummed file, written atomically and named after all that its machine code depends on.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import config, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from fastelm._base.files import atomic_write

_HERE = Path(__file__).parent
_DIGEST_BYTES = hashlib.sha256().digest_size
# Numba's settings that change machine code. The processor's name and features are added later.
_CODE_SETTINGS = """BOUNDSCHECK OPT LOOP_VECTORIZE SLP_VECTORIZE ENABLE_AVX DISABLE_INTEL_SVML
    USING_SVML DEBUGINFO_DEFAULT EXTEND_VARIABLE_LIFETIMES ENABLE_PROFILING DEBUG_JIT"""


def cache_folders() -> list[Path]:
    """Where kernels are looked for, in order. They are saved in the first writable one."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR) / "fastelm"]
    user = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    # Without a home folder, "~" stays as it is and would name a folder below the current one.
    return [_HERE / "__pycache__", *([user / "fastelm"] if user.is_absolute() else [])]


@cache
def _build_identity() -> str:
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_HERE.glob("*.py"))))
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(config, name, None) for name in _CODE_SETTINGS.split()]
    return repr((sources.hexdigest(), versions, settings))


class KernelCache(NullCache):
    """The cache of one kernel with one signature."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.file: Path | None = None

    def _candidates(self, codegen: Any) -> list[Path]:
        key = hashlib.sha256(repr((_build_identity(), codegen.magic_tuple())).encode()).hexdigest()
        return [folder / f"{self.name}.{key[:20]}.kernel" for folder in cache_folders()]

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        # The context isn't refreshed: that imports all of Numba's compiler, which loading
        # doesn't need, and would be most of a warm start.
        for path in self._candidates(target_context.codegen()):
            with suppress(OSError):
                content = path.read_bytes()
                payload = content[_DIGEST_BYTES:]
                if content[:_DIGEST_BYTES] == _digest(path, payload):
                    self.file = path
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        payload = serialize.dumps(cres._reduce())
        for path in self._candidates(cres.codegen):
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as file:
                    file.write(_digest(path, payload) + payload)
                self.file = path
                return


def _digest(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()
