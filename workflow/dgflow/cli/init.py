"""`dgflow init` writes a config to start from."""

import sys
from collections.abc import Iterable
from pathlib import Path

from dgflow.api.dataset import (
    choose_dataset_name,
    make_dataset_entry,
    render_dataset,
    survey_dataset,
)
from dgflow.api.project import CONFIG_FILE, PROJECT_SLURM_PROFILE
from dgflow.api.settings import DatasetSettings
from dgflow.cli.dataset_flags import AS_FLAGS, flag_name
from dgflow.core.errors import DgflowError
from dgflow.core.files import require_writable, write_text
from dgflow.core.layout import DEFAULT_CONFIG, PRESETS, PROFILES
from dgflow.core.names import quoted, terminal_safe
from dgflow.data.survey import Survey
from dgflow.studies.compare.defaults import default_comparison

CATALOGUE_HINT = """\
# Add your own datasets and backbones here. The six benchmark datasets and the papers'
# backbones are built in, and need no entry.
# datasets:
#   birds: {path: photos/birds}
# backbones:
#   convnext: {library: timm, model: convnext_tiny.fb_in22k}
"""
ALL_STUDIES_TEMPLATE = """\
seeds: [0, 1, 2]

# `linear`, `complexity` and `variance` repeat the two papers' studies on your data, and `compare`
# ranks methods. To save time, `steps` and `trials` (random draws of hyperparameters) are reduced.
# The papers train for 5,001 steps, and the variance paper uses 20 trials.
experiments:
  - {{study: linear, {inputs}{linear_selection}}}
  {complexity_prefix}- {{study: complexity, {inputs}, steps: 1000}}
  {variance_prefix}- {{study: variance, {inputs}, steps: 1000, trials: 3}}
  - {{study: compare, {inputs}, seeds: [0, 1, 2, 3, 4], steps: 500, trials: 1}}
"""


def init(preset: str | None, data: Path | None, slurm: bool, settings: DatasetSettings) -> int:
    """Write config.yaml, a SLURM profile or both, and return the exit status.

    Nothing is written if any of the files exists already.

    Parameters
    ----------
    preset : str or None
        The name of a packaged config to copy.
    data : Path or None
        A dataset to write experiments for. With neither this nor a preset, the default is copied.
    slurm : bool
        Whether to write a SLURM profile too.
    settings : dict
        How to read `data`.
    """
    if settings and not data:
        raise DgflowError(f"{flag_name(min(settings))} describes a dataset, so it needs --data.")
    require_writable(Path())

    files = {}
    if slurm:
        profile = (PROFILES / "slurm" / "config.yaml").read_text(encoding="utf-8")
        files[PROJECT_SLURM_PROFILE / "config.yaml"] = profile
    if data:
        _require_absent([*files, CONFIG_FILE])
        entry = make_dataset_entry(data, settings, AS_FLAGS)
        survey = survey_dataset(entry, settings, AS_FLAGS)
        for warning in survey.warnings:
            print(f"dgflow: warning: {terminal_safe(warning)}", file=sys.stderr)
        studies = _render_all_studies(choose_dataset_name(data), survey)
        files[CONFIG_FILE] = render_dataset(entry, settings, survey) + studies
    elif preset:
        files[CONFIG_FILE] = (PRESETS / f"{preset}.yaml").read_text(encoding="utf-8")
    elif not (slurm and CONFIG_FILE.exists()):
        # In an existing project, `--slurm` by itself only adds the profile.
        files[CONFIG_FILE] = _default_config()

    _require_absent(files)
    for path, text in files.items():
        write_text(path, text)

    written = " and ".join(str(path) for path in files)
    next_command = "dgflow run --profile slurm" if slurm else "dgflow run"
    print(f"Wrote {written}. Next: {next_command}")
    return 0


def _require_absent(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists():
            raise DgflowError(
                f"{path} already exists, and dgflow will not overwrite it. Move or delete it first."
            )


def _default_config() -> str:
    """Return the default config without its catalogues of backbones and datasets.

    They are left out so that a later release's corrections to them still apply to the project.
    """
    text = DEFAULT_CONFIG.read_text(encoding="utf-8")
    settings, _, _ = text.partition("\nbackbones:\n")
    return f"{settings}\n{CATALOGUE_HINT}"


def _render_all_studies(dataset: str, survey: Survey) -> str:
    """Return the part of a new config that runs every study that a dataset allows."""
    backbone = default_comparison(survey).backbones[0]
    has_two_domains = len(survey.testable_domains) == 2
    return ALL_STUDIES_TEMPLATE.format(
        inputs=f"datasets: [{quoted(dataset)}], backbones: [{backbone}]",
        linear_selection=", selection: [instance_wise, oracle]" if has_two_domains else "",
        complexity_prefix="# Needs classes: " if survey.task == "regression" else "",
        variance_prefix="# Needs three domains: " if has_two_domains else "",
    )
