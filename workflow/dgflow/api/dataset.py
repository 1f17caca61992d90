"""Turn a path and a caller's settings into a dataset's entry in the config, and read the data."""

import json
import re
from pathlib import Path

from dgflow.api.advice import advice_on_error
from dgflow.api.settings import DatasetSettings, Wording
from dgflow.core.errors import DgflowError
from dgflow.core.layout import DEFAULT_CONFIG
from dgflow.core.names import join_names, quoted
from dgflow.data.survey import Survey
from dgflow.inputs.settings import DatasetEntry
from dgflow.inputs.survey import cached_survey
from dgflow.pipeline.config import validated
from dgflow.pipeline.yaml_file import read_yaml

MAX_DOMAINS_LISTED = 20

DATASET_TEMPLATE = """\
# Settings that are not given here keep dgflow's defaults.

datasets:
  {name}:
    path: {path}{settings}
    # bad_images: skip # leave out unreadable images, and list them in the results

# Domains: {domains}
"""


def make_dataset_entry(
    path: Path, settings: DatasetSettings, wording: Wording, base: DatasetEntry | None = None
) -> DatasetEntry:
    """Return the validated config entry that a caller's settings stand for.

    Parameters
    ----------
    path : Path
        The dataset's folder or file. It is used only if there is no `base`.
    settings : dict
        How to read the dataset.
    wording : Wording
        How an error names a setting.
    base : DatasetEntry, optional
        The dataset's entry in an existing config, which the settings override.
    """
    defaults = base.model_dump() if base else {"path": str(path)}
    try:
        return validated(DatasetEntry, defaults | settings, "")
    except DgflowError as error:
        # The message names a key of the config, which is not what the user typed.
        setting, _, problem = str(error).removeprefix("config: ").partition(": ")
        raise DgflowError(f"{wording.name(setting)}: {problem}") from error


def render_dataset(entry: DatasetEntry, settings: DatasetSettings, survey: Survey) -> str:
    """Return the start of a new config, which has the entry for a dataset.

    Parameters
    ----------
    entry : DatasetEntry
        The dataset's path and its validated settings.
    settings : dict
        The settings that the caller gave. Only these are written.
    survey : Survey
        What the dataset holds.
    """
    assert entry.path
    path = Path(entry.path)
    setting_lines = ""
    for setting, value in entry.model_dump(include=set(settings)).items():
        setting_lines += f"\n    {setting}: {json.dumps(value, ensure_ascii=False)}"
    return DATASET_TEMPLATE.format(
        name=quoted(choose_dataset_name(path)),
        path=quoted(str(path)),
        settings=setting_lines,
        domains=join_names([quoted(domain) for domain in survey.domains], most=MAX_DOMAINS_LISTED),
    )


def survey_dataset(entry: DatasetEntry, settings: DatasetSettings, wording: Wording) -> Survey:
    """Read a dataset, and raise an error with advice if a run could not use it.

    The survey is cached, so the run that follows does not read the dataset again to plan.
    """
    location = entry.runtime()
    assert location.path
    with advice_on_error(settings, wording):
        return cached_survey(str(location.path), location.path, location.reading)


def choose_dataset_name(path: Path) -> str:
    """Make a name from the dataset's file name that no built-in dataset has."""
    stem = path.resolve().name.split(".")[0]
    name = re.sub(r"[\W_]+", "_", stem).strip("_") or "data"
    if name in read_yaml(DEFAULT_CONFIG)["datasets"]:
        return f"my_{name}"
    return name
