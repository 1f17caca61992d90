"""Reads YAML with every scalar left as written, so that `007` and `no` stay names."""

import re
from pathlib import Path
from typing import Any

import yaml

from dgflow.core.errors import DgflowError
from dgflow.core.text import encoding_of

_BARE_LAYOUT = re.compile(r"layout: +[^\s\"']*[{*]")
_RESOLVED_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key '{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    start: [(tag, pattern) for tag, pattern in resolvers if tag in _RESOLVED_TAGS]
    for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding=encoding_of(path))
        # Text pasted from a web page is often indented with no-break spaces.
        content = yaml.load(re.sub("\xa0", " ", text), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " YAML takes spaces, not tabs." if r"'\t'" in str(error.problem) else ""
        quotes = " Put the layout in quotes." * bool(_BARE_LAYOUT.search(text))
        raise DgflowError(f"{path}{line}: {error.problem}.{tabs}{quotes}") from error
    except (OSError, UnicodeError, yaml.YAMLError) as error:
        raise DgflowError(f"{path} cannot be read: {error}") from error
    if not isinstance(content, dict | None):
        raise DgflowError(f"{path} should hold `key: value` lines.")
    return content or {}
