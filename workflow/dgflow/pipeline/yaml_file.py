"""Reads a YAML config file.

YAML would read `007` as a number and `no` as a boolean, although either can be the name of a
domain. So scalars are left as text here, and the config's schema converts those that are not names.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of

_NO_BREAK_SPACE = "\xa0"

_UNQUOTED_LAYOUT = re.compile(r"layout: +[^\s\"']*[{*]")
"""A layout such as `{domain}/*` needs quotes, because `{` and `*` have a meaning in YAML."""

_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
"""Only null and the merge key `<<` are recognised by their spelling."""


class _ConfigLoader(yaml.SafeLoader):
    """A loader that leaves scalars as text, and rejects a key that is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                problem = f"the key '{key}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen_keys.add(key)
        return super().construct_mapping(node, deep)


_ConfigLoader.yaml_implicit_resolvers = {
    first_character: [(tag, pattern) for tag, pattern in resolvers if tag in _IMPLICIT_TAGS]
    for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file, with every scalar as text or None.

    An empty file gives an empty mapping. Anything else raises a `DgflowError`.
    """
    try:
        text = path.read_text(encoding=encoding_of(path, "Save it as UTF-8."))
        # Text pasted from a web page is often indented with no-break spaces.
        content = yaml.load(text.replace(_NO_BREAK_SPACE, " "), _ConfigLoader)
    except yaml.MarkedYAMLError as error:
        raise DgflowError(_describe_syntax_error(error, path, text)) from error
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise DgflowError(f"{path} cannot be read: {error}") from error
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise DgflowError(f"{path} should be a YAML mapping, with lines of the form `key: value`.")
    return content


def _describe_syntax_error(error: yaml.MarkedYAMLError, path: Path, text: str) -> str:
    """Return a one-line message, with a hint if the mistake is a common one."""
    location = str(path)
    if error.problem_mark:
        location += f", line {error.problem_mark.line + 1}"
    message = f"{location}: {error.problem}."
    if r"'\t'" in str(error.problem):
        message += " Indent YAML with spaces, not tabs."
    if _UNQUOTED_LAYOUT.search(text):
        message += " Put the layout in quotes."
    return message
