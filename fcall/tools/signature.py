"""Read a callable's parameters: which the model sets, which the app injects, and how to pass them."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType, MethodType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, Union, get_args, get_origin, get_type_hints

from fcall.errors import DefinitionError
from fcall.tools.call import Caller, ToolCall
from fcall.tools.callables import innermost, layers
from fcall.tools.type_checking import for_type_checkers

T = TypeVar("T")
EMPTY = inspect.Parameter.empty


class _FromContext:
    pass


Injected: TypeAlias = Annotated[T, _FromContext]
"""`Injected[T]` is a parameter of type `T` that comes from the app's `context`, never from the model."""


class Parameter(NamedTuple):
    name: str
    annotation: Any
    default: Any


@dataclass(frozen=True)
class Signature:
    named: list[Parameter]
    """What the model may set by name."""
    injected: list[Parameter]
    variadic: Parameter | None
    """`*values`, which the model sends as an array. A bare `*args` is only plumbing, and is left out."""
    keywords: Parameter | None
    """`**kwargs`."""
    positional: list[Parameter]
    """What cannot be passed by keyword."""
    reserved: frozenset[str]
    """Names that are injected or already bound, and so not the model's to send."""
    returns: Any
    local_names: Mapping[str, Any]

    by_keyword: bool
    """Whether the model's values are the whole call, with nothing to arrange."""

    def arrange(self, values: dict[str, Any], injected: dict[str, Any] | None) -> tuple[list[Any], dict[str, Any]]:
        """Values by name, as the positional and keyword arguments of a call."""
        keywords = values | (injected or {})
        by_position = []
        for parameter in self.positional:
            by_position.append(keywords.pop(parameter.name, parameter.default))
        if self.variadic:
            by_position += keywords.pop(self.variadic.name, ())
        return by_position, keywords


def read_signature(
    fn: Callable[..., Any], tool: str, inject: Collection[str], local_names: Mapping[str, Any], *, typed: bool
) -> Signature:
    """Raises `DefinitionError`. Unless `typed`, annotations only tell what is injected, and need not resolve."""
    function = innermost(fn)
    names, bound = dict(local_names), set[str]()
    for layer in layers(fn):
        if isinstance(layer, partial):
            bound.update(layer.keywords)
        elif isinstance(layer, MethodType):
            owner = layer.__self__ if isinstance(layer.__self__, type) else type(layer.__self__)
            names = {n: v for cls in owner.__mro__ for n, v in vars(cls).items() if isinstance(v, type)} | names
    names |= {variable.__name__: variable for variable in getattr(function, "__type_params__", ())}
    global_names = getattr(function, "__globals__", {})
    resolve = partial(_resolve, global_names=global_names, local_names=names)

    signature = _inspect(fn, tool, typed)
    named: list[Parameter] = []
    injected, leading, only_by_position = [], [], []
    variadic = keywords = None
    for given in signature.parameters.values():
        if given.name in bound:
            continue
        try:
            annotation = resolve(given.annotation)
        except Exception:
            needed = typed and given.name not in inject
            annotation = _resolve_as_type_checker(tool, given, global_names, names) if needed else Any
        parameter, marked = Parameter(given.name, annotation, given.default), _mentions_injected(annotation)
        kind = given.kind
        if kind is given.VAR_KEYWORD:
            keywords = parameter
        elif kind is given.VAR_POSITIONAL:
            variadic = None if given.name.strip("_") in ("", "args") and annotation is Any else parameter
        elif given.name in inject or (marked and _is_injected(annotation)):
            injected.append(parameter._replace(annotation=_bare(annotation)))
        elif marked:
            raise fault(tool, given.name, "Injected must be the whole annotation, or stand in an Optional")
        elif given.name == "self" and given.annotation is EMPTY and _in_class(function) and not named:
            if (scalar := getattr(function, "__objclass__", None)) not in (str, int, float):
                raise fault(tool, "self", "a method needs its object; register `obj.method`, or include `obj`")
            named.append(parameter._replace(annotation=scalar))
        else:
            named.append(parameter)
        if kind <= given.POSITIONAL_OR_KEYWORD:
            leading.append(parameter)
        if kind is given.POSITIONAL_ONLY:
            only_by_position.append(parameter)

    for name in sorted({*inject} - {parameter.name for parameter in injected}):
        if keywords is None or name in bound:
            raise fault(tool, name, "it is named in inject=, but the function has no such parameter")
        injected.append(Parameter(name, Any, EMPTY))
    if keywords and (code := getattr(function, "__code__", None)):
        bound.update(set(code.co_varnames[code.co_posonlyargcount : code.co_argcount]) - signature.parameters.keys())
    try:
        returns = resolve(signature.return_annotation)
    except Exception:
        returns = Any
    reserved = frozenset(bound.union(parameter.name for parameter in injected))
    positional = leading if variadic else only_by_position
    by_keyword = not (injected or variadic or positional)
    return Signature(named, injected, variadic, keywords, positional, reserved, returns, names, by_keyword)


def fault(tool: str, parameter: str, reason: str) -> DefinitionError:
    return DefinitionError(f"Tool {tool!r}, parameter {parameter!r}: {reason}.")


def _inspect(fn: Callable[..., Any], tool: str, typed: bool) -> inspect.Signature:
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(fn, annotation_format=Format.FORWARDREF)
        return inspect.signature(fn)
    except (TypeError, ValueError) as error:
        if typed:
            raise DefinitionError(
                f"Tool {tool!r} has no signature to read. Wrap it in a function of your own or, if it takes its "
                "arguments as keywords, give params=."
            ) from error
        return inspect.signature(lambda **keywords: None)


def _resolve(annotation: Any, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
    if annotation is EMPTY:
        return Any
    if type(annotation) is type or not _has_text(annotation):
        return annotation
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        if type(annotation) is str and not _has_text(found := eval(_compiled(annotation), global_names, local_names)):
            return found
        return get_type_hints(holder, global_names, local_names, include_extras=True)["it"]
    except Exception:
        # The type of an injected value is often imported for type checkers alone.
        written = annotation if isinstance(annotation, str) else repr(annotation)
        if not _mentions_injected(annotation) and not re.search(r"\bInjected\[", written):
            raise
        known = [kind for kind in (ToolCall, Caller) if re.search(rf"\b{kind.__name__}\b", written)]
        return Annotated[known[0] if known else Any, _FromContext]


def _resolve_as_type_checker(
    tool: str, given: inspect.Parameter, global_names: dict[str, Any], local_names: dict[str, Any]
) -> Any:
    """Adds each missing name to `local_names`, from the module's `if TYPE_CHECKING:` blocks."""
    try:
        while True:
            try:
                return _resolve(given.annotation, global_names, local_names)
            except NameError as error:
                if not error.name or error.name in local_names:
                    raise
                local_names[error.name] = for_type_checkers(error.name, global_names)
    except Exception as error:
        reason = f"its annotation cannot be resolved ({error}). Define the type in its module, or give params="
        raise fault(tool, given.name, reason) from error


@lru_cache(maxsize=1024)
def _compiled(annotation: str) -> CodeType:
    """A postponed annotation, as typing would compile it again for each parameter."""
    return compile(annotation, "<annotation>", "eval")


def _has_text(annotation: Any) -> bool:
    """Whether anything in it is yet to be evaluated."""
    if type(annotation) is type or getattr(annotation, "__origin__", None) is Literal:
        return False
    inner = getattr(annotation, "__args__", None)
    return any(map(_has_text, inner)) if type(inner) is tuple else not isinstance(annotation, type)


def _is_injected(annotation: Any) -> bool:
    origin = get_origin(annotation)
    if origin is Annotated:
        return any(item is _FromContext for item in annotation.__metadata__) or _is_injected(annotation.__origin__)
    if origin is Union or origin is UnionType:
        return any(map(_is_injected, get_args(annotation)))
    return type(origin or annotation).__name__ == "TypeAliasType" and _is_injected(annotation.__value__)


def _bare(annotation: Any) -> Any:
    """The type inside `Injected` and `Optional`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare(next(argument for argument in get_args(annotation) if argument is not type(None)))
    return annotation


def _mentions_injected(annotation: Any) -> bool:
    if type(annotation) is type or type(annotation) is str:
        return annotation is _FromContext
    if getattr(annotation, "__origin__", None) is Literal:
        return False
    return any(map(_mentions_injected, get_args(annotation))) or _is_injected(annotation)


def _in_class(function: Any) -> bool:
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    return bool(scope) and not scope.endswith("<locals>")
