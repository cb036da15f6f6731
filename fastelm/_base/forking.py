"""Keep a fork from leaving its child with a lock held for good."""

import os
import threading
from typing import TYPE_CHECKING, Any

# Held while compiling a kernel or importing on first use: Numba and `import` both take locks.
no_fork = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire,
        after_in_parent=no_fork.release,
        after_in_child=no_fork._at_fork_reinit,  # type: ignore[attr-defined]
    )

if TYPE_CHECKING:
    from functools import cached_property  # noqa: TID251
else:

    class cached_property:
        """As Python 3.12's. That of 3.11 holds one lock for all instances, which a child inherits.

        Two threads may each compute the value, so it must be the same every time.
        """

        def __init__(self, compute: Any) -> None:
            self._compute, self.__doc__ = compute, compute.__doc__

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))


__all__ = ["cached_property", "no_fork"]
