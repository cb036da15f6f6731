"""Make a fork wait for work that would leave its child with a lock held for good."""

import os
import threading

# Held while compiling a kernel or importing on first use: Numba and `import` both take locks.
no_fork = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire,
        after_in_parent=no_fork.release,
        after_in_child=no_fork._at_fork_reinit,  # type: ignore[attr-defined]
    )
