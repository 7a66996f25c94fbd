"""From `module[:name]` or `path.py[:name]` to a registry."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from fcall import DefinitionError, FcallError, FunctionCallingAgent, FunctionRegistry, Tool
from fcall.cli.terminal import prints_to_stderr


class UsageError(FcallError):
    """A mistake on the command line, or in a file that it names."""


def add_target(parser: argparse.ArgumentParser) -> None:
    about = "module[:name] or path.py[:name]: a registry, an agent, a function, a list, or an object with @tool members"
    parser.add_argument("target", metavar="TARGET", help=about)


def load_registry(target: str) -> FunctionRegistry:
    """The tools of a registry, agent, function, `Tool`, list, object or module. Raises an `FcallError`."""
    return registry_of(load(target))


def registry_of(source: Any) -> FunctionRegistry:
    if isinstance(source, (FunctionRegistry, FunctionCallingAgent)):
        return source if isinstance(source, FunctionRegistry) else source.registry
    registry = FunctionRegistry()
    try:
        registry.include([source] if isinstance(source, Tool) else source)
    except DefinitionError as error:
        if isinstance(source, ModuleType) and (names := _own_names(source)):
            raise UsageError(f"{error} Or add :NAME to the target, one of: {names}.") from None
        if not callable(source):
            raise
        registry.register(source)
    return registry


def load(target: str) -> Any:
    """The object that a target names. With no name, that is the module's registry or agent if it has one."""
    if target.lower().endswith(".json") and Path(target).is_file():
        from fcall.plugins import load_manifest

        _search_working_directory()
        return load_manifest(target)
    place, colon, name = target.rpartition(":")
    if not colon or "\\" in name or "/" in name:  # The colon of a drive letter.
        place, name = target, ""
    module = _import(place)
    if not name:
        return _main_object(module, place)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise UsageError(f"{place} has no {name!r}. It has: {_own_names(module) or 'no tools'}.") from None


def _own_names(module: ModuleType) -> str:
    def is_own(value: Any) -> bool:
        holds_tools = isinstance(value, (FunctionRegistry, FunctionCallingAgent, Tool))
        return holds_tools or getattr(value, "__module__", None) == module.__name__

    return ", ".join([key for key, value in vars(module).items() if not key.startswith("_") and is_own(value)][:20])


def _main_object(module: ModuleType, place: str) -> Any:
    """A registry comes before the bare functions, since it may add approval to them, or leave some out."""
    found = {k: v for k, v in vars(module).items() if issubclass(type(v), (FunctionRegistry, FunctionCallingAgent))}
    agents = [value for value in found.values() if isinstance(value, FunctionCallingAgent)]
    if len({id(registry_of(value)) for value in found.values()}) == 1:
        return agents[0] if len(agents) == 1 else registry_of(next(iter(found.values())))
    if found and "registry" not in found:
        raise UsageError(f"{place} has several sets of tools. Name one: {', '.join(f'{place}:{n}' for n in found)}.")
    return found.get("registry", module)


def _import(place: str) -> ModuleType:
    is_file = place.lower().endswith(".py") or "/" in place or "\\" in place
    if not (Path(place).is_file() if is_file else all(place.split("."))):
        raise UsageError(f"There is no file {place!r}. A target is module[:name] or path.py[:name].")
    _search_working_directory()
    argv, sys.argv = sys.argv, [place]
    try:
        with prints_to_stderr():
            return _import_file(Path(place).absolute()) if is_file else importlib.import_module(place)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module {place!r}. A target is module[:name] or path.py[:name].") from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if not _is_machinery(f.filename)]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise UsageError(f"Importing {place} raised {type(error).__name__}: {error}{where}") from error
    finally:
        sys.argv = argv


def _search_working_directory() -> None:
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()


def _is_machinery(filename: str) -> bool:
    return filename.startswith(("<", str(Path(__file__).parent.parent), str(Path(importlib.__file__).parent)))


def _import_file(path: Path) -> ModuleType:
    """Under the name that an import statement would give it, so that it is loaded once and relative imports work."""
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    name = ".".join(parts)
    spec = importlib.util.find_spec(name) if all(map(str.isidentifier, parts)) and name != "__main__" else None
    if spec and spec.origin and Path(spec.origin).resolve() == path.resolve():
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"fcall_target_{len(sys.modules)}", path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
