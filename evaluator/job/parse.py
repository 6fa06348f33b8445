"""Turns a job file's bytes into plain values, refusing what could be read two ways."""

import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from evaluator.errors import InputError

MAX_DEPTH = 40

_TEXT, _DATE, _MERGE = (f"tag:yaml.org,2002:{kind}" for kind in ("str", "timestamp", "merge"))
_SENT_AS_WRITTEN = ("chat_template_kwargs", "extra_body", "thinking", "response_format", "tools")
_TWO_READINGS = re.compile(r"yes|no|on|off|0\d+", re.IGNORECASE)


def parse(path: Path, content: bytes) -> Any:
    try:
        if path.suffix.lower() == ".json":
            return json.loads(content, object_pairs_hook=unique_keys)
        yaml = YAML(typ="safe", pure=True)
        if (root := yaml.compose(content)) is None:
            return None
        _settle(path, root, False, set())
        return yaml.constructor.construct_document(root)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON at column {error.colno} ({error.msg})"
        raise InputError(f"{path}:{error.lineno}: {cause}; check the commas and quotes, and remove comments") from error
    except MarkedYAMLError as error:
        raise InputError(f"{path}:{error.problem_mark.line + 1}: not valid YAML: {_yaml_problem(error)}") from error
    except RecursionError:
        raise InputError(f"{path}: a job may nest {MAX_DEPTH} levels deep; flatten it") from None
    except (UnicodeError, YAMLError) as error:
        raise InputError(f"{path}: not readable text ({str(error).splitlines()[0]}); save it as UTF-8") from error
    except RepeatedKeyError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, TypeError, LookupError, AssertionError) as error:
        raise InputError(
            f"{path}: holds an overlong number, or a !!tag or %directive that is wrong; remove it"
        ) from error


class RepeatedKeyError(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"the key {key!r} is given twice; keep one")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers keep the last of two equal keys and say nothing."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise RepeatedKeyError(key)
        mapping[key] = value
    return mapping


def _settle(path: Path, node: Node, untyped: bool, seen: set[tuple[int, bool]]) -> None:
    """Make keys and dates text, as in JSON. `untyped` marks values that no schema checks on their way to a server."""
    if (id(node), untyped) in seen:
        return
    seen.add((id(node), untyped))
    if isinstance(node, MappingNode):
        _settle_keys(path, node)
        for key, value in node.value:
            _settle(path, value, untyped or key.value in _SENT_AS_WRITTEN, seen)
    elif isinstance(node, SequenceNode):
        for value in node.value:
            _settle(path, value, untyped, seen)
    elif node.tag == _DATE:
        node.tag = _TEXT
    elif untyped and isinstance(node, ScalarNode) and not node.style and _TWO_READINGS.fullmatch(node.value):
        other = "drop the leading zeros" if node.value.isdigit() else "write true or false"
        raise _error(path, node, f"{node.value[:20]} can be read two ways; {other}, or put it in quotes for text")


def _settle_keys(path: Path, mapping: MappingNode) -> None:
    names: set[str] = set()
    for key, _ in mapping.value:
        if not isinstance(key, ScalarNode):
            raise _error(path, key, "a key should be a plain word; put text that starts with { or [ in quotes")
        if key.value in names:
            raise _error(path, key, str(RepeatedKeyError(key.value)))
        names.add(key.value)
        if key.tag != _MERGE:
            key.tag = _TEXT


def _error(path: Path, node: Node, message: str) -> InputError:
    return InputError(f"{path}:{node.start_mark.line + 1}: {message}")


def _yaml_problem(error: MarkedYAMLError) -> str:
    if "'\\t'" in error.problem:
        return "a tab is used to indent; use spaces"
    if "another document" in error.problem:
        return "a second document starts here; keep one job in a file"
    if "escape" in error.problem:
        return "a backslash in double quotes starts an escape; use single quotes"
    return f"{error.problem}; check the indentation, and quote text that holds a colon, a backslash or braces"
