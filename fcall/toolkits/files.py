"""Tools that read, search and change the text files in one folder."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal, ParamSpec

from annotated_types import Ge

from fcall import DefinitionError, Tool, ToolError, tool
from fcall.toolkits import saving, text
from fcall.toolkits.matching import Query
from fcall.toolkits.root import Inside, Root
from fcall.toolkits.scan import Scan

P = ParamSpec("P")
LARGEST_EDIT = 32_000_000
MOST_MATCHES, MOST_NAMES = 200, 1000
_ROOM_FOR_NOTES = 10_000
_MOST_NOTED = 4096
# Shared by all instances, as two of them may have the same folder.
_LOCKS = [threading.Lock() for _ in range(64)]


class Files:
    """`read_file`, `list_files` and `search_files` for `registry.include`; with `write`, `write_file` and `edit_file`.

    Args:
        root: The folder. Nothing outside it is read, listed or written.
        dotfiles: True, or the names (or globs) that are in reach although they start with a dot.
        approval: Which writes need a yes: those that "replace" a file whole, all (True) or none (False).
        page_chars: The most text in one result.
        search_seconds: When a search or a listing stops, and gives what it has found.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        write: bool = False,
        *,
        dotfiles: bool | Iterable[str] = False,
        approval: Literal["replace"] | bool = "replace",
        page_chars: int = 30_000,
        search_seconds: float = 5,
    ) -> None:
        if not isinstance(write, bool) or approval not in ("replace", True, False):
            raise DefinitionError('Files: write= takes True or False, and approval= also "replace".')
        if not (type(page_chars) is int and page_chars > 0 and search_seconds > 0):
            raise DefinitionError("Files: page_chars= takes a whole number above 0, and search_seconds= one above 0.")
        self._root, self._page_chars, self._seconds = Root(root, dotfiles), page_chars, search_seconds
        self._judged: dict[tuple[str, int], tuple[Inside, bool]] = {}
        self._judged_lock = threading.Lock()

        # They have a max_chars of their own, or a registry's default could cut a page short.
        whole_page = page_chars + _ROOM_FOR_NOTES
        self.read_file = _marked(self._read_file, max_chars=whole_page)
        self.list_files = _marked(self._list_files, max_chars=whole_page)
        self.search_files = _marked(self._search_files, max_chars=whole_page)
        if write and approval == "replace":
            self.write_file: Callable[..., str] = _Guarded(_marked(self._write_file, approval=self._replaces))
            self.edit_file = _marked(self._edit_file)
        elif write:
            self.write_file = _marked(self._write_file, approval=bool(approval))
            self.edit_file = _marked(self._edit_file, approval=bool(approval))

    def _read_file(
        self,
        path: str,
        offset: Annotated[int, Ge(0)] = 1,
        limit: Annotated[int, Ge(1)] = 2000,
        column: Annotated[int, Ge(1)] = 1,
    ) -> str:
        """Read a text file. A long one comes in pages, and a note at the end of each tells how to read on.

        Args:
            path: From the root folder.
            offset: The line to start at. The first is 1.
            limit: The most lines to read.
            column: The character of that line to start at.
        """
        inside = self._root.resolve(path)
        with self._root.explaining(inside), self._root.read(inside) as file:
            return text.page(text.blocks(file), max(offset, 1), column, limit, self._page_chars)

    def _list_files(self, path: str = ".", glob: str | None = None, offset: Annotated[int, Ge(0)] = 0) -> str:
        """List the files and folders under a folder, at any depth, nearest first.

        Args:
            path: From the root folder. Leave it out for the root.
            glob: Only names or paths like this, such as `*.py`.
            offset: How many entries to skip.
        """
        inside, scan = self._root.resolve(path), Scan(self._root, self._seconds)
        with self._root.explaining(inside):
            names = scan.names(inside, glob)
            return scan.page(names, offset, MOST_NAMES, self._page_chars, "No files.")

    def _search_files(
        self,
        query: str,
        path: str = ".",
        glob: str | None = None,
        regex: bool = False,
        case_sensitive: bool = False,
        offset: Annotated[int, Ge(0)] = 0,
    ) -> str:
        """Find the lines of text files that contain `query`. Each comes as `path:line: text`.

        Args:
            query: Plain text, unless `regex` is on.
            path: A folder or a file, from the root folder. Leave it out for the root.
            glob: Only files like this, such as `*.py`.
            regex: Whether `query` is a regular expression, with no look-around or backreference.
            offset: How many matches to skip.
        """
        wanted, inside = Query(query, regex, case_sensitive), self._root.resolve(path)
        scan = Scan(self._root, self._seconds)
        hint = " The query was taken as plain text; set regex for a pattern." if set(query) & set("\\|*+[^$") else ""
        with self._root.explaining(inside):
            matches = scan.matches(inside, glob, wanted)
            return scan.page(matches, offset, MOST_MATCHES, self._page_chars, "No matches." + ("" if regex else hint))

    def _write_file(self, path: str, content: str) -> str:
        """Create a text file, with any folders that it needs, or replace one whole. For a part, use edit_file.

        Args:
            path: From the root folder.
            content: All of the file's text.
        """
        inside = self._writable(path, content)
        with self._judged_lock:
            judged, was_there = self._judged.pop((path, hash(content)), (inside, True))
        if judged != inside:
            raise ToolError("The path now leads to another file than when it was checked. Nothing was written.")
        with self._root.explaining(inside), _lock(inside), self._root.folder(inside.parent, make=True) as folder:
            try:
                with folder.read(inside.name) as file:
                    original, sample = saving.Original.of(file), "".join(islice(text.raw_blocks(file), 16))
            except FileNotFoundError:
                saving.create(folder, inside.name, content.encode())
                return f"Created {inside}."
            if not was_there:
                raise ToolError(f"{str(inside)!r} has appeared meanwhile, so nothing was written. Read it first.")
            saving.replace(folder, inside.name, text.in_style_of(sample, content).encode(), original)
        return f"Replaced {inside}."

    def _edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one piece of a text file, and save it. All else in the file stays as it is.

        Args:
            path: From the root folder.
            old: The exact text to replace. It must be in the file exactly once.
            new: What to put in its place.
        """
        inside = self._writable(path, new)
        with self._root.explaining(inside), _lock(inside), self._root.folder(inside.parent) as folder:
            with folder.read(inside.name) as file:
                original = saving.Original.of(file)
                if original.status.st_size > LARGEST_EDIT:
                    raise ToolError(f"A file over {LARGEST_EDIT // 10**6} MB cannot be edited.")
                changed, line = text.edited("".join(text.raw_blocks(file)), old, new)
            saving.replace(folder, inside.name, changed.encode(), original)
        return f"Edited {inside} at line {line}."

    def _writable(self, path: str, content: str) -> Inside:
        inside = self._root.resolve(path)
        if not inside.name or path.endswith(("/", "\\")):
            raise ToolError("That is the path of a folder. Give that of a file.")
        if "\0" in content:
            raise ToolError("Text cannot have a NUL character in it.")
        return inside

    def _replaces(self, arguments: dict[str, Any]) -> bool:
        """Whether a write needs approval. The answer is noted, as time passes before the write, and files change."""
        path, content = arguments["path"], arguments["content"]
        inside = self._writable(path, content)
        is_there = os.path.lexists(self._root.path / inside)
        with self._judged_lock:
            self._judged.pop((path, hash(content)), None)
            self._judged[path, hash(content)] = inside, is_there
            if len(self._judged) > _MOST_NOTED:  # Calls that were denied leave their notes behind.
                del self._judged[next(iter(self._judged))]
        return is_there


class _Guarded(Tool):
    """A tool whose approval rule adds to a registry's default. As a plain option, it would take the default's place."""

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.fn(*args, **keywords)

    def with_options(self, **options: Any) -> Tool:
        return (Tool if "approval" in options else _Guarded)(self, **options)

    def with_defaults_of(self, defaults: Mapping[str, Any]) -> Tool:
        tool = super().with_defaults_of(defaults)
        own: Any = self.options["approval"]
        if not (asked := defaults.get("approval")):
            return tool
        return _Guarded(tool, approval=lambda values: own(values) or asked is True or asked(values))


def _marked(method: Callable[P, str], **options: Any) -> Callable[P, str]:
    """The options differ by instance, and must also hold for a tool that is registered by itself."""
    return tool(partial(method), name=method.__name__.lstrip("_"), **options)


def _lock(inside: Inside) -> threading.Lock:
    return _LOCKS[hash(inside.name.casefold()) % len(_LOCKS)]
