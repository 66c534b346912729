"""Write a file so that it is either complete or as it was before."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_DRAFT = ".polytomy-"
# These may lead to a file that a shell opened, perhaps to append to it.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` when the block ends without an error.

    A symbolic link is followed and permissions are kept. A device or a pipe cannot be replaced,
    so it is written directly.
    """
    check_writable(path)
    try:
        with open(path, "ab") if _is_stream(path) else _replacing(path) as file:
            yield file
    except OSError as error:
        if error.errno and (error.filename is None or _DRAFT in str(error.filename)):
            error.filename = os.fspath(path)
        raise


def written(text: str, path: PathLike | None) -> str:
    """``text``, which is also written to ``path`` if there is one."""
    if path is not None:
        with atomic_write(path) as file:
            file.write(text.encode())
    return text


@contextmanager
def _replacing(path: PathLike) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))
    draft = target.with_name(f"{_DRAFT}{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def check_writable(path: PathLike) -> None:
    """Raise the error that writing ``path`` would, so that long work need not come first."""
    name = os.fspath(path)
    folder = Path(os.path.realpath(path)).parent
    if os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "This is a folder; name a file in it", name)
    if _is_stream(path):
        return
    if not folder.is_dir():
        raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", name)
    if not os.access(folder, os.W_OK) or (os.path.exists(path) and not os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "No permission to write here", name)


def _is_stream(path: PathLike) -> bool:
    special = not os.path.isfile(path) or os.path.abspath(path).startswith(_DESCRIPTORS)
    return os.path.exists(path) and special
