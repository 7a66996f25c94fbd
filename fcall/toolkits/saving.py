"""Write a file so that readers, and a crash, find the old bytes or the new ones and nothing between."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from fcall.toolkits.root import Folder


class Original(NamedTuple):
    """A file as it was before it was read."""

    status: os.stat_result
    attributes: dict[str, bytes]

    @classmethod
    def of(cls, file: BinaryIO) -> Original:
        status, attributes = os.fstat(file.fileno()), {}
        with suppress(AttributeError, OSError):  # Access lists are among these, on systems that have them.
            attributes = {name: os.getxattr(file.fileno(), name) for name in os.listxattr(file.fileno())}
        return cls(status, attributes)


def create(folder: Folder, name: str, data: bytes) -> None:
    """Raises `FileExistsError`, where a rename would replace what someone else has just put there."""
    with _draft(folder, data, None) as draft:
        try:
            os.link(draft, folder.prefix + name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)
        except OSError:  # The name is taken, or this file system has no hard links.
            os.close(folder.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.replace(draft, folder.prefix + name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)


def replace(folder: Folder, name: str, data: bytes, original: Original) -> None:
    # A rename asks only for the folder's permission.
    if not original.status.st_mode & 0o222 or not os.access(folder.prefix + name, os.W_OK, dir_fd=folder.fd):
        raise OSError(errno.EACCES, "it is read-only")
    with _draft(folder, data, original) as draft:
        if _version(folder.status(name)) != _version(original.status):
            raise OSError(errno.EBUSY, "something else changed it meanwhile, so nothing was written; read it again")
        os.replace(draft, folder.prefix + name, src_dir_fd=folder.fd, dst_dir_fd=folder.fd)


@contextmanager
def _draft(folder: Folder, data: bytes, original: Original | None) -> Iterator[str]:
    name = f".fcall-{os.urandom(8).hex()}.tmp"
    fd = folder.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if original else 0o666)
    try:
        with open(fd, "wb") as file:
            file.write(data)
            file.flush()
            if original and os.name == "posix":
                _inherit(fd, original)
            os.fsync(fd)
        yield folder.prefix + name
    finally:
        with suppress(FileNotFoundError):
            os.unlink(folder.prefix + name, dir_fd=folder.fd)


def _inherit(fd: int, original: Original) -> None:
    for user, group in (-1, original.status.st_gid), (original.status.st_uid, -1):
        with suppress(OSError):  # Few may give a file away.
            os.fchown(fd, user, group)
    for name, value in original.attributes.items():
        with suppress(OSError):
            os.setxattr(fd, name, value)
    os.fchmod(fd, stat.S_IMODE(original.status.st_mode))


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
