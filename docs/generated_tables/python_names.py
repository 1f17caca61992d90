"""Lists dgflow's public names for the Python reference, from their docstrings."""

from pathlib import Path

import griffe

from generated_tables.markdown import print_table

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = griffe.load("dgflow", search_paths=[ROOT / "workflow"], allow_inspection=False)


def exports(module_name: str) -> None:
    """Print the reference for the names in a module's `__all__`, with functions first."""
    module = PACKAGE.modules_collection[module_name]
    members = [module[str(name)] for name in module.exports]
    members.sort(key=lambda member: not member.is_function)
    paths = [member.path for member in members]
    _print_summaries(paths)
    _print_instructions(paths)


def methods(class_path: str) -> None:
    """Print the reference for a class and its public methods."""
    members = PACKAGE.modules_collection[class_path].members.values()
    functions = [member for member in members if member.is_function]
    _print_summaries([member.path for member in functions if not member.name.startswith("_")])
    _print_instructions([class_path])


def _print_summaries(paths: list[str]) -> None:
    """Print a table with the first paragraph of each name's docstring, and a link to its source."""
    rows = []
    for path in paths:
        member = PACKAGE.modules_collection[path]
        summary = " ".join(member.docstring.value.split("\n\n")[0].split())
        source = member.filepath.relative_to(ROOT)
        rows.append([f"`{member.name}`", summary, f"[{source.name}](../../{source})"])
    print_table(["Name", "Summary", "Source"], rows)


def _print_instructions(paths: list[str]) -> None:
    """Print the comments that the built site replaces with each name's whole documentation."""
    for path in paths:
        print(f"<!-- ::: {path} -->\n")
