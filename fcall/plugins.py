"""Tools that are not imported up front: manifests of lazy tools, and the plugins of installed packages."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from types import MethodType
from typing import Any

from fcall import DefinitionError, FunctionRegistry, Tool
from fcall.tools.lazy import LazyTool

__all__ = ["GROUP", "LazyTool", "ManifestError", "available", "load_manifest", "load_plugin", "manifest"]

GROUP = "fcall.tools"
FORMAT, VERSION = "fcall-manifest", 1
_FIELDS = {"target", "name", "description", "parameters", "typed", "options", "defaults"}


class ManifestError(DefinitionError, ValueError):
    """A manifest is damaged, or was written by a newer release."""


def manifest(registry: FunctionRegistry) -> dict[str, Any]:
    """Plain JSON from which `load_manifest` makes the same tools, lazily.

    Raises `DefinitionError` for what it cannot carry, so that no guard is lost on the way.
    """
    for tool in registry:
        if registry.catalog.require(tool.name).middleware:
            raise DefinitionError(
                f"Tool {tool.name!r} is behind middleware, which a manifest cannot carry. Write the manifest from a "
                "registry without it, and give the middleware to the registry that includes the manifest."
            )
    return {"format": FORMAT, "version": VERSION, "tools": [_entry(tool) for tool in registry]}


def load_manifest(source: str | os.PathLike[str] | Mapping[str, Any]) -> FunctionRegistry:
    """The lazy tools of a manifest, given as a path or as its JSON value. Nothing is imported."""
    where = "The manifest" if isinstance(source, Mapping) else f"The manifest {os.fspath(source)!r}"
    try:
        data = source if isinstance(source, Mapping) else json.loads(Path(source).read_bytes())
        if not isinstance(data, Mapping) or data.get("format") != FORMAT or type(data["version"]) is not int:
            raise ValueError(f'it needs "format": "{FORMAT}" and a version; `fcall schema --manifest` writes one')
        if data["version"] <= VERSION:
            return FunctionRegistry([_lazy(entry) for entry in data["tools"]])
    except (DefinitionError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if type(error) is KeyError else str(error).rstrip(".")
        raise ManifestError(f"{where} is damaged: {cause}.") from error
    raise ManifestError(f"{where} has version {data['version']}, and this fcall reads up to {VERSION}. Upgrade fcall.")


def available() -> list[str]:
    """The names of the installed plugins. None is imported."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=GROUP).names)


def load_plugin(name: str) -> FunctionRegistry:
    """Import the plugin of this name, and no other, and give its tools."""
    from importlib.metadata import entry_points

    offers = {point.value: point for point in entry_points(group=GROUP, name=name)}
    if not offers:
        raise DefinitionError(f"There is no plugin {name!r}. The plugins are: {', '.join(available()) or 'none'}.")
    if len(offers) > 1:
        raise DefinitionError(f"Several packages offer a plugin {name!r}: {', '.join(sorted(offers))}. Remove one.")
    (point,) = offers.values()
    try:
        offered = point.load()
    except (Exception, SystemExit) as error:
        raise DefinitionError(f"The import of plugin {name!r} ({point.value}) raised {error!r}.") from error
    if isinstance(offered, (Mapping, os.PathLike)):
        return load_manifest(offered)
    registry = FunctionRegistry()
    single = isinstance(offered, Tool) or (callable(offered) and not isinstance(offered, type))
    registry.include([offered] if single else offered)
    return registry


def _entry(tool: Tool) -> dict[str, Any]:
    options: dict[str, Any] = dict(tool.options)
    if isinstance(tool, LazyTool):
        target, typed, defaults = tool.target, tool.typed, dict(tool.defaults)
        options = {key: value for key, value in options.items() if key not in defaults}
    else:
        # What the mark says is read again at import, so that a manifest never overrides a newer, stricter mark.
        marked: Mapping[str, Any] = Tool(tool.fn).options
        target, typed, defaults = _path_of(tool), "params" not in options, {}
        if options.get("approval", ...) is marked.get("approval", False) and not callable(options["approval"]):
            defaults["approval"] = options.pop("approval")
        options = {key: value for key, value in options.items() if marked.get(key, ...) != value}
    options = {key: value for key, value in options.items() if key not in ("name", "description", "params")}
    entry = {"target": target, "name": tool.name, "description": tool.description, "parameters": tool.parameters}
    extras = {"options": _stored(tool, options), "defaults": _stored(tool, defaults)}
    return entry | {key: value for key, value in extras.items() if value} | ({} if typed else {"typed": False})


def _stored(tool: Tool, options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(options.get("inject", ""), str):
        options = options | {"inject": sorted(options["inject"])}
    for key, value in options.items():
        if key != "inject" and not isinstance(value, (bool, int, float, str, type(None))):
            raise DefinitionError(
                f"Tool {tool.name!r}: a manifest cannot carry {key}={value!r}. Put it in the function's @tool mark."
            )
    return dict(sorted(options.items()))


def _path_of(tool: Tool) -> str:
    """An import path that gives this very callable, and not merely one of its name."""
    fn: Any = tool.fn
    home = getattr(getattr(fn, "func", fn), "__module__", None) or ""
    names = vars(sys.modules[home]) if home in sys.modules and home not in ("__main__", "__mp_main__") else {}
    paths = [getattr(fn, "__qualname__", ""), *(name for name, value in names.items() if value is fn)]
    if isinstance(fn, MethodType):
        paths += [f"{name}.{fn.__name__}" for name, value in names.items() if value is fn.__self__]
    for path in paths:
        with suppress(AttributeError):
            found = attrgetter(path)(sys.modules[home]) if names else None
            if found is fn or (isinstance(found, MethodType) and found == fn):
                return f"{home}:{path}"
    raise DefinitionError(
        f"Tool {tool.name!r} cannot go in a manifest, as no import path leads to it. Give it a name at the top level "
        "of the module that defines it, which must not be __main__."
    )


def _lazy(entry: Mapping[str, Any]) -> Tool:
    if unknown := entry.keys() - _FIELDS:
        raise ValueError(f"a tool has the unknown field {min(unknown)!r}")
    stored = {"name": entry["name"], "description": entry["description"], "params": entry["parameters"]}
    if None in stored.values() or type(typed := entry.get("typed", True)) is not bool:
        raise ValueError(f"the tool at {entry['target']!r} has a field of the wrong type")
    tool = LazyTool(entry["target"], typed=typed, **stored, **entry.get("options", {}))
    return tool.with_defaults_of(entry.get("defaults", {}))
