"""Convert the header of an older format version to today's layout.

To change the format, raise `FORMAT_VERSION`, write a module like `format_1` for the version that
has become old, and add its function to `STEPS`.
"""

from collections.abc import Callable

from dgflow.core.store import FORMAT_VERSION, Json, substance_digest
from dgflow.migrate import format_1, format_2

STEPS: dict[int, Callable[[Json], Json]] = {
    1: format_1.upgrade,
    2: format_2.upgrade,
}
"""This maps each old version to the function that converts its headers to the next version."""


def upgrade_header(header: Json) -> Json:
    """Return a copy of an old header in today's layout.

    No file is read, so this also works for a model that was taken away from its project.
    `format_version` still gives the version in which the file was written.
    """
    # Other results have recorded this digest in their `made_from`. It is fixed before any step
    # changes the header, because otherwise they would all look outdated.
    upgraded = header | {"substance": substance_digest(header)}
    for version in range(header["format_version"], FORMAT_VERSION):
        upgraded = STEPS[version](upgraded)
    return upgraded
