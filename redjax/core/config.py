"""From YAML files and `key=value` words to frozen dataclasses, with errors that say what to fix."""

import dataclasses
import difflib
import logging
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

log = logging.getLogger(__name__)

T = TypeVar("T")
Settings = dict[str, Any]

MAX_FILE_BYTES = 1 << 20
_NOTHING = None, "null", "None", "~", ""
# The names that plugins have added, with their files' fingerprints. Nothing of theirs is cached.
ADDED: dict[str, str] = {}


def suggestion(word: str, options: Iterable[str]) -> str:
    """A sentence that offers the nearest of `options`, or else all of them."""
    options = list(options)
    leaf = word.lower().rpartition(".")[2]
    close = [option for option in options if option.rpartition(".")[2] == leaf]
    close = close or difflib.get_close_matches(word.lower(), options, n=1)
    return f"Did you mean {' or '.join(close)}?" if close else f"Choose from {', '.join(options)}."


def choose(table: Mapping[str, T], name: str, kind: str, plugins: bool = False) -> T:
    """Look up a name that a user typed."""
    if name not in table:
        hint = " One of your own needs --plugin FILE." if plugins else ""
        raise ValueError(f"unknown {kind} {name!r}. {suggestion(name, table)}{hint}")
    return table[name]


def require(holds: bool, key: str, value: object, wanted: str) -> None:
    """Refuse an impossible value."""
    if not holds:
        raise ValueError(f"{key}={value} is not possible: it must be {wanted}")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested mappings to dotted keys."""
    flat: Settings = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _yaml_fault(error: yaml.YAMLError, document: bytes) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return "it is not UTF-8 or UTF-16 text. Save it as UTF-8"
    habits = {
        ". Write a Windows path without double quotes": "escape" in str(error.problem),
        ". Indent with spaces, and not with tabs": r"'\t'" in str(error.problem),
        ". It holds non-breaking spaces: replace them": "\N{NO-BREAK SPACE}".encode() in document,
    }
    advice = "".join(text for text, applies in habits.items() if applies)
    return f"{error.problem}, at line {error.problem_mark.line + 1}{advice}"


def _refuse_repeats(path: Path, node: yaml.Node | None, prefix: str, lines: dict[str, int]) -> None:
    """Refuse a key that stands twice, nested or dotted: YAML would keep only the last."""
    for key, value in node.value if isinstance(node, yaml.MappingNode) else []:
        name, line = f"{prefix}{key.value}", key.start_mark.line + 1
        if name in lines:
            raise ValueError(
                f"{path} gives {name} twice, at lines {lines[name]} and {line}: merge the two"
            )
        lines[name] = line
        _refuse_repeats(path, value, f"{name}.", lines)


def read_yaml(path: Path) -> Settings:
    """A YAML file's mapping, with every value still text: the schema decides its type."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_FILE_BYTES} bytes allowed for a config")
    document = path.read_bytes()
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(document)):
            raise ValueError(f"{path} uses a YAML alias (*name): write the value out")
        _refuse_repeats(path, yaml.compose(document, yaml.BaseLoader), "", {})
        tree = yaml.load(document, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {_yaml_fault(error, document)}") from error
    except RecursionError as error:
        raise ValueError(f"{path} is nested too deeply") from error
    if not isinstance(tree, dict):
        raise ValueError(f"{path} must hold `key: value` lines")
    return tree


def parse_words(words: Iterable[str]) -> Settings:
    """`key=value` words to settings. As in any command, a later word overrides an earlier."""
    settings: Settings = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"expected key=value, but got {word!r}")
        if settings.get(key, value) != value:
            log.warning("%s takes the place of %s=%s", word, key, settings[key])
        settings[key] = value
    return settings


def _fields(schema: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, kind in typing.get_type_hints(schema).items():
        if dataclasses.is_dataclass(kind):
            yield from _fields(kind, f"{prefix}{name}.")
        else:
            yield prefix + name, kind


def _shaped(value: Any, kind: Any) -> Any:
    """Read `null` where a key is optional, and `a` or `a,b` or `[a, b]` where it is a list."""
    if isinstance(value, Path):
        return str(value)
    if type(None) in typing.get_args(kind) and value in _NOTHING:
        return None
    if typing.get_origin(kind) is list:
        if value in _NOTHING:
            return []
        if isinstance(value, str):
            return [part.strip(" '\"") for part in value.strip("[] ").split(",") if part.strip()]
        parts = value if isinstance(value, list | tuple) else [value]
        return [str(part) if isinstance(part, Path) else part for part in parts]
    return value


def build(schema: type[T], settings: Settings) -> T:
    """The dataclass `schema`, with dotted `settings` over its defaults."""
    kinds = dict(_fields(schema))
    config = OmegaConf.structured(schema, flags={"readonly": False})
    for key, value in settings.items():
        if inner := [name for name in kinds if name.startswith(f"{key}.")]:
            require(value in _NOTHING, key, value, f"a section, with keys such as {inner[0]}")
            continue
        kind = choose(kinds, key, "key")
        if "${" in str(value):
            raise ValueError(f"{key}={value} is not possible: ${{...}} is not expanded")
        parent = key.rpartition(".")[0]
        OmegaConf.set_readonly(OmegaConf.select(config, parent) if parent else config, False)
        try:
            OmegaConf.update(config, key, _shaped(value, kind), merge=False)
        except OmegaConfBaseException as error:
            hint = str(error).splitlines()[0]
            if typing.get_origin(kind) is typing.Literal:
                hint = suggestion(str(value), typing.get_args(kind))
            raise ValueError(f"{key}={value} is not possible. {hint}") from error
    return typing.cast(T, OmegaConf.to_object(config))


def to_settings(config: Any) -> Settings:
    """Invert `build`."""
    return flatten(dataclasses.asdict(config))
