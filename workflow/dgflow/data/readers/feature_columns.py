"""Settles which columns of a labelled table are its features, and says what is odd about them."""

import re

from dgflow.core.errors import DgflowError
from dgflow.core.names import listed, quoted
from dgflow.data.readers.columns import column_key, feature_test
from dgflow.data.readers.infer_columns import NAMELESS, row_numbers
from dgflow.data.readers.nearby_images import layout_from_columns
from dgflow.data.readers.table import ExampleTable

_BOOKKEEPING = re.compile(r"(split|fold|label|class|target|domain)(e?s|_?(id|idx|index|code))?")


def settle_features(table: ExampleTable) -> None:
    """For the first of a dataset's tables. The others must have the same."""
    reading, file = table.reading, table.file.path.name
    counters, keys = row_numbers(table, table.feature_columns), set(map(column_key, table.header))
    table.keep_features([index for index in table.feature_columns if index not in counters])
    for index in counters:
        reading.notes.add(f"'{table.header[index]}' numbers the rows of {file}, and is no feature")
    for name in reading.ignore_columns:
        if column_key(name) not in keys:
            reading.notes.add(f"`ignore_columns` names '{name}', which {file} does not have")
    for name in reading.feature_names:
        if _BOOKKEEPING.fullmatch(column_key(name)):
            remedy = "If it is none, name it in `ignore_columns`."
            reading.warnings.add(f"the column '{name}' is taken as a feature", remedy)
    if "features" in table.roles:
        return
    if "path" not in map(column_key, reading.ignore_columns):
        _judge_images_beside(table)
    if not table.feature_columns:
        raise DgflowError(f"{table.file.path} has neither a 'path' column nor feature columns.")


def judge_further_columns(table: ExampleTable) -> None:
    """For a later table, which may have more than the first."""
    could_be_feature, taken = feature_test(table.reading.table), set(table.feature_columns)
    more = [i for i, name in enumerate(table.header) if could_be_feature(column_key(name))]
    more = [index for index in more if index not in taken]
    if names := [table.header[i] for i in sorted({*more} - {*row_numbers(table, more, fewest=1)})]:
        fault = f"{table.file.path.name} has columns that the first file lacks: {listed(names)}"
        # Without names, nothing says that the other columns are the same.
        is_nameless = NAMELESS.fullmatch(names[0])
        (table.reading.problems if is_nameless else table.reading.warnings).add(fault, topic="more")


def _judge_images_beside(table: ExampleTable) -> None:
    if not (layout := layout_from_columns(table)):
        return
    reading = table.reading
    fault = f"the columns of {table.file.path.name} name the images beside it, which are not used"
    remedy = f"To use them, set `layout: {quoted(layout.pattern)}`."
    if not table.feature_columns:
        raise DgflowError(f"{fault}. {remedy}")
    if set(layout.fields) & set(reading.feature_names):
        reading.doubt("images_unused", f"{fault}: the columns are taken as features", remedy)
    elif "index" not in layout.fields:
        reading.notes.add(fault, remedy)
