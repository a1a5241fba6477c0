"""From YAML files and `key=value` words to frozen dataclasses, with errors that say what to fix."""

import dataclasses
import difflib
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

T = TypeVar("T")
Settings = dict[str, Any]

MAX_FILE_BYTES = 1 << 20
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


def _yaml_fault(error: yaml.YAMLError) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return "it is not UTF-8 or UTF-16 text. Save it as UTF-8"
    escaping = "escape" in str(error.problem)
    advice = ". Write a Windows path without double quotes" if escaping else ""
    return f"{error.problem}, at line {error.problem_mark.line + 1}{advice}"


def read_yaml(path: Path) -> Settings:
    """A YAML file's mapping, with every value still text: the schema decides its type."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_FILE_BYTES} bytes allowed for a config")
    try:
        document = path.read_bytes()
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(document)):
            raise ValueError(f"{path} uses a YAML alias (*name): write the value out")
        tree = yaml.load(document, yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {_yaml_fault(error)}") from error
    except RecursionError as error:
        raise ValueError(f"{path} is nested too deeply") from error
    if not isinstance(tree, dict):
        raise ValueError(f"{path} must hold `key: value` lines")
    return tree


def parse_words(words: Iterable[str]) -> Settings:
    """`key=value` words to settings."""
    settings = {}
    for word in words:
        key, equals, value = word.partition("=")
        if not equals:
            raise ValueError(f"expected key=value, but got {word!r}")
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
    if type(None) in typing.get_args(kind) and value in ("null", "None", "~", ""):
        return None
    if typing.get_origin(kind) is list:
        if isinstance(value, str):
            return [part.strip(" '\"") for part in value.strip("[] ").split(",") if part.strip()]
        return list(value) if isinstance(value, list | tuple) else [value]
    return value


def build(schema: type[T], settings: Settings) -> T:
    """The dataclass `schema`, with dotted `settings` over its defaults."""
    kinds = dict(_fields(schema))
    config = OmegaConf.structured(schema, flags={"readonly": False})
    for key, value in settings.items():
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
