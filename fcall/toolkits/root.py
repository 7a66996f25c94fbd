"""Keep paths inside one folder.

A path is resolved and judged first. It is then opened one folder at a time, following no link, so a link that is put in
its way after the judgement leads nowhere. Windows cannot open relative to a folder, and has the judgement alone.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import BinaryIO, NamedTuple

from fcall import DefinitionError, ToolError

LONGEST_PATH = 1024
_BY_DESCRIPTOR = os.open in os.supports_dir_fd
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)
_FOLDER = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
_NO_WAIT = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)

Inside = PurePosixPath
"""A path from the root that has been judged, and had no link in it then."""


class Folder(NamedTuple):
    """An open folder. The `os` functions reach what is in it as `prefix + name` with `dir_fd=fd`."""

    fd: int | None
    prefix: str = ""

    def status(self, name: str) -> os.stat_result:
        return os.stat(self.prefix + name, dir_fd=self.fd, follow_symlinks=False)

    def open(self, name: str, flags: int, mode: int = 0o666) -> int:
        return os.open(self.prefix + name, flags | _NO_LINK | getattr(os, "O_BINARY", 0), mode, dir_fd=self.fd)

    def read(self, name: str) -> BinaryIO:
        """Opening a device can have effects of its own, so the kind is checked before as well as after."""
        _require_file(self.status(name))
        with ExitStack() as on_failure:
            file = on_failure.enter_context(open(name, "rb", opener=lambda _, how: self.open(name, how | _NO_WAIT)))
            _require_file(os.fstat(file.fileno()))
            on_failure.pop_all()
            return file

    def entries(self) -> list[os.DirEntry[str]]:
        with os.scandir(self.prefix if self.fd is None else self.fd) as found:
            return sorted(found, key=attrgetter("name"))


class Found(NamedTuple):
    path: str
    """From the root. That of a folder ends in a slash."""
    name: str
    folder: Folder
    link_to: Inside | None


class Root:
    def __init__(self, path: str | os.PathLike[str], dotfiles: bool | Iterable[str]) -> None:
        self._as_given = Path(os.path.abspath(os.path.expanduser(path)))
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if not os.fspath(path) or not self.path.is_dir():
            raise DefinitionError(f"Files needs a folder that exists, and {os.fspath(path)!r} is none.")
        if isinstance(dotfiles, bool):
            dotfiles = ["*"] if dotfiles else []
        self._dotfiles = [dotfiles] if isinstance(dotfiles, str) else list(dotfiles)
        if not all(isinstance(name, str) and "/" not in name for name in self._dotfiles):
            raise DefinitionError(f'dotfiles= takes True or names without a slash, such as ".github": {dotfiles!r}.')

    def resolve(self, path: str) -> Inside:
        """Raises `ToolError`, whose text does not tell whether anything is there."""
        if len(path) > LONGEST_PATH or re.search(r"[\x00-\x1f]", path):
            raise ToolError(f"A path has at most {LONGEST_PATH} characters, and no control character.")
        path = path.replace("\\", "/")
        if not os.path.isabs(path) and re.match(r"(~|[A-Za-z]:)(/|$)", path):
            raise _outside()
        written = Path(os.path.normpath(self.path / path))
        self._judge(written, self.path if written.is_relative_to(self.path) else self._as_given)
        return self._judge(Path(os.path.realpath(self.path / path)), self.path)

    @contextmanager
    def folder(self, inside: Inside, make: bool = False) -> Iterator[Folder]:
        if not _BY_DESCRIPTOR:
            if make:
                os.makedirs(self.path / inside, exist_ok=True)
            yield Folder(None, os.path.join(self.path / inside, ""))
            return
        fd = os.open(self.path, _FOLDER)
        try:
            for name in inside.parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=fd)
                outer, fd = fd, os.open(name, _FOLDER | _NO_LINK, dir_fd=fd)
                os.close(outer)
            yield Folder(fd)
        finally:
            os.close(fd)

    def read(self, inside: Inside) -> BinaryIO:
        with self.folder(inside.parent) as folder:
            return folder.read(inside.name or ".")

    def walk(self, start: Inside, fits: Callable[[str, str], object], unreadable: list[str]) -> Iterator[Found | None]:
        """What is in reach and `fits` by name and path, nearest first, or the one file that `start` is.

        It enters no link. Each folder also gives a None, so that the caller can stop although nothing fits.
        """
        with self.folder(start.parent) as folder:
            if not stat.S_ISDIR((status := folder.status(start.name or ".")).st_mode):
                _require_file(status)
                yield Found(str(start), start.name, folder, None)
                return
        waiting = deque([start])
        while waiting:
            inside = waiting.popleft()
            prefix = f"{inside}/" if inside.name else ""
            yield None
            try:
                with self.folder(inside) as folder:
                    for entry in folder.entries():
                        name = entry.name
                        if name[0] == "." and not self._allows(name):
                            continue
                        if is_folder := entry.is_dir(follow_symlinks=False) and not _is_junction(entry):
                            waiting.append(inside / name)
                        if not fits(name, prefix + name):
                            continue
                        if is_folder or entry.is_file(follow_symlinks=False):
                            yield Found(prefix + name + "/" * is_folder, name, folder, None)
                        else:
                            yield self._linked(prefix + name, name, folder)
            except OSError:
                unreadable.append(f"{inside}/")

    @contextmanager
    def explaining(self, inside: Inside) -> Iterator[None]:
        """Tell the model of the system's errors, without the paths that they hold."""
        try:
            yield
        except FileNotFoundError as error:
            raise ToolError(f"{str(inside)!r} does not exist.{self._alike(inside)}") from error
        except OSError as error:
            raise ToolError(f"{str(inside)!r}: {error.strerror or type(error).__name__}.") from error

    def _judge(self, whole: Path, root: Path) -> Inside:
        if not whole.is_relative_to(root):
            raise _outside()
        parts = whole.parts[len(root.parts) :]
        if not all(map(self._allows, parts)):
            raise ToolError("Files and folders whose names start with a dot are out of reach.")
        return Inside(*parts)

    def _allows(self, name: str) -> bool:
        return not name.startswith(".") or any(fnmatchcase(name, allowed) for allowed in self._dotfiles)

    def _linked(self, path: str, name: str, folder: Folder) -> Found | None:
        with suppress(ToolError, OSError):
            target = self.resolve(path)
            with self.folder(target.parent) as parent:
                mode = parent.status(target.name or ".").st_mode
            if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                return Found(path + "/" * stat.S_ISDIR(mode), name, folder, target)
        return None

    def _alike(self, missing: Inside) -> str:
        from difflib import get_close_matches

        for inside in [missing, *missing.parents]:
            with suppress(OSError), self.folder(inside.parent) as folder:
                names = {entry.name.casefold(): entry.name for entry in folder.entries() if self._allows(entry.name)}
                near = get_close_matches(inside.name.casefold(), list(names)[:5000], 1, 0.8)
                if near and names[near[0]] != inside.name:
                    return f" Did you mean {str(inside.parent / names[near[0]] / missing.relative_to(inside))!r}?"
                break
        return " list_files shows what does."


def _outside() -> ToolError:
    return ToolError("That path leads outside the root folder. Give a path from the root, such as 'docs/notes.txt'.")


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder; list_files shows what is in it")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return os.name == "nt" and bool(getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0))
