"""The program's process: it starts quickly, and no result is lost or half written."""

import atexit
import gc
import os
import signal
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

# scikit-learn imports these at its start, for helpers that no fit calls. They are most of its
# import time.
_SELDOM_NEEDED = ("scipy.stats", "pandas")


def skip_full_collections() -> None:
    """Keep the garbage collector from walking every library's objects, which stay to the end.

    It does so several times during the imports and at exit. Young cycles are collected as ever.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(gc.freeze)


def import_sklearn_lightly() -> None:
    """Import scikit-learn, and leave what it seldom needs to be loaded if it is ever used."""
    deferred = [_Deferred(name) for name in _SELDOM_NEEDED if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in deferred})
    try:
        import_module("sklearn.base")
    finally:
        for module in deferred:
            _withdraw(module)


class _Deferred(ModuleType):
    """Stands for a module until it is used. ``importlib``'s LazyLoader loads at any ``import``."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__spec__ = find_spec(name)  # for a library that asks whether it is installed

    def __getattr__(self, name: str) -> Any:
        _withdraw(self)
        return getattr(import_module(self.__name__), name)


def _withdraw(module: ModuleType) -> None:
    if sys.modules.get(module.__name__) is module:
        del sys.modules[module.__name__]


def open_closed_streams() -> None:
    """Let a standard stream that the caller closed be empty, where Python makes it None."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode, closefd=False))


def buffer_output() -> None:
    """Make standard output buffered, and UTF-8 unless it is a terminal.

    Under PYTHONUNBUFFERED, Python drops without a word what a short write leaves over.
    """
    descriptor = sys.stdout.fileno()
    encoding = sys.stdout.encoding if os.isatty(descriptor) else "utf-8"
    sys.stdout = open(  # noqa: SIM115
        descriptor, "w", encoding=encoding, errors="backslashreplace", newline="", closefd=False
    )


def finish_output() -> None:
    """Flush what is left. A failure has been reported, and Python would report it again."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def unwind_on_termination() -> None:
    """End on kill or a closed terminal as on Ctrl-C, so that no draft of an output is left."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
            signal.signal(number, _unwind)


def let_ctrl_c_end_waits() -> None:
    """Importing polars makes a wait on a pipe resume after Ctrl-C. Undo that."""
    import_module("polars")
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


def _unwind(number: int, frame: object) -> NoReturn:
    sys.exit(128 + number)
