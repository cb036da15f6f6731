"""Turn each way that a command can end into a message and an exit code.

This loads before NumPy and Numba do, so that it can answer Ctrl-C while they load.
"""

import errno
import os
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import IntEnum
from typing import Any

from fastelm._base.errors import (
    DriftWarning,
    IdLikeWarning,
    NamesParameters,
    SetupError,
    UnclearColumn,
)
from fastelm._base.files import naming_when_full

# The flags that aren't named after their parameters.
_RENAMED = {
    "n_hidden": "nodes",
    "n_networks": "networks",
    "n_jobs": "jobs",
    "n_repeats": "repeats",
    "random_state": "seed",
    "sample_weight": "weight",
    "groups": "group",
    "y": "target",
}


class Exit(IntEnum):
    OK = 0
    USAGE = 2
    BAD_INPUT = 3
    FILE_SYSTEM = 4
    NOT_SET_UP = 5
    OUT_OF_MEMORY = 6
    HUNG_UP = 129  # these are what a shell reports for SIGHUP, SIGINT, SIGPIPE and SIGTERM
    INTERRUPTED = 130
    BROKEN_PIPE = 141
    TERMINATED = 143


class UsageError(Exception):
    """Flags that are wrong whatever the files hold."""


class _Signalled(BaseException):
    def __init__(self, code: Exit, reason: str) -> None:
        self.code, self.reason = code, reason


_ENDINGS = {"SIGTERM": (Exit.TERMINATED, "terminated"), "SIGHUP": (Exit.HUNG_UP, "hung up")}


def run_guarded(command: Callable[[], None]) -> int:
    """Any other exception is our own fault, and keeps its traceback and Python's exit code 1."""
    try:
        with (
            _plain_warnings(),
            _unwinding_on("SIGTERM"),
            _unwinding_on("SIGHUP"),
            naming_when_full("standard output"),  # any other file has named itself
        ):
            command()
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _fail(Exit.INTERRUPTED, "interrupted")
    except _Signalled as ending:
        return _fail(ending.code, ending.reason)
    except UsageError as error:
        return _fail(Exit.USAGE, error)
    except MemoryError as error:
        return _fail(Exit.OUT_OF_MEMORY, f"out of memory. {error}")
    except OSError as error:
        if _is_closed_pipe(error):
            _discard_output()
            return Exit.BROKEN_PIPE
        reason = error.strerror or error
        return _fail(Exit.FILE_SYSTEM, f"{error.filename}: {reason}" if error.filename else reason)
    except (ImportError, SetupError) as error:
        return _fail(Exit.NOT_SET_UP, error)
    except UnicodeError as error:
        return _fail(Exit.BAD_INPUT, f"{error}. Give the file's encoding with --encoding.")
    except (ValueError, TypeError) as error:
        return _fail(Exit.BAD_INPUT, error)
    return Exit.OK


def _is_closed_pipe(error: OSError) -> bool:
    """Windows reports one as an invalid argument."""
    is_windows_pipe = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return is_windows_pipe or isinstance(error, BrokenPipeError)


def _fail(code: Exit, reason: object) -> Exit:
    _say("error", reason)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    return code


def _say(level: str, message: object) -> None:
    with suppress(OSError):
        print(f"fastelm: {level}: {with_flags(message)}", file=sys.stderr)


def with_flags(message: object) -> str:
    """An error's text in the terms that the user typed."""
    if isinstance(message, IdLikeWarning):
        return f"{message.problem} To silence this, pass such columns to --id or --ignore."
    if isinstance(message, UnclearColumn):
        column, formats = message.column, message.formats
        if len(formats) > 1:
            fix = "pass " + " or ".join(f"--date {shlex.quote(f'{column}={f}')}" for f in formats)
        else:
            fix = "correct such values"
        other = f"--categorical {shlex.quote(column)} or --ignore {shlex.quote(column)}"
        return f"{message.problem} To go on, {fix}; or pass {other}"
    return message.reworded(flag) if isinstance(message, NamesParameters) else str(message)


def flag(parameter: str) -> str:
    return "--" + _RENAMED.get(parameter, parameter).replace("_", "-")


def _discard_output() -> None:
    """Python flushes standard output as it exits, and would report the same failure again."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


@contextmanager
def _plain_warnings() -> Iterator[None]:
    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        _say("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("always", DriftWarning)  # a quiet job's filter mustn't hide these
        yield


def _unwinding_on(name: str) -> AbstractContextManager[None]:
    """Let a scheduler's or terminal's signal remove a half-written file, as Ctrl-C does."""

    def unwind(*_: Any) -> None:
        raise _Signalled(*_ENDINGS[name])

    number = getattr(signal, name, None)  # Windows has no SIGHUP
    return nullcontext() if number is None else _handling(number, unwind, signal.SIG_DFL)


def leaving_at_once_on_interrupt(owns_process: bool) -> AbstractContextManager[None]:
    """For imports, which may swallow a KeyboardInterrupt or turn it into another error."""

    def leave(*_: Any) -> None:
        os._exit(_fail(Exit.INTERRUPTED, "interrupted"))

    if not owns_process:
        return nullcontext()
    return _handling(signal.SIGINT, leave, signal.default_int_handler)


@contextmanager
def _handling(number: int, handler: Callable[..., None], default: Any) -> Iterator[None]:
    """A signal that the host has a use for, or ignores as under nohup, is left to it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(number) != default:
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, default)
