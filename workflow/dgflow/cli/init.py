"""`dgflow init`: writes a config to start from."""

import json
import re
import sys
from pathlib import Path

from dgflow.cli.dataset_flags import AS_FLAGS, Settings, entry_for
from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.layout import DEFAULT_CONFIG, PRESETS, PROFILES
from dgflow.core.names import listed, quoted
from dgflow.data.checks import examine
from dgflow.data.example import Reading
from dgflow.data.readers import locate
from dgflow.pipeline.yaml_file import read_yaml

CONFIG = Path("config.yaml")
PROFILE = Path("workflow/profiles/slurm/config.yaml")

CATALOGUES = """\
# Your own data and backbones. The six benchmarks and the papers' backbones need no entry.
# datasets:
#   birds: {path: photos/birds}
# backbones:
#   convnext: {library: timm, model: convnext_tiny.fb_in22k}
"""
OWN_DATA = """\
# Settings that are not given here keep dgflow's defaults.

datasets:
  {name}:
    path: {path}{settings}
    # bad_images: skip # leave out unreadable images, and list them in the results

# Domains: {domains}
"""
EVERY_STUDY = """\
seeds: [0, 1, 2]

# The papers train for 5,001 steps, and the variance paper tries 20 trials.
experiments:
  - {{study: linear, {on}{selection}}}
  - {{study: complexity, {on}, steps: 1000}}
  {variance}- {{study: variance, {on}, steps: 1000, trials: 3}}
  - {{study: compare, {on}, seeds: [0, 1, 2, 3, 4], steps: 500, trials: 1}}
"""


def init(preset: str | None, data: Path | None, slurm: bool, settings: Settings) -> int:
    if settings and not data:
        raise DgflowError(f"--{min(settings).replace('_', '-')} needs --data.")
    files = (
        {PROFILE: (PROFILES / "slurm" / "config.yaml").read_text(encoding="utf-8")} if slurm else {}
    )
    only_profile = slurm and CONFIG.exists() and not (preset or data)
    if not only_profile:
        files[CONFIG] = config_for(data, settings, EVERY_STUDY) if data else _preset(preset)
    for path in files:
        if path.exists():
            raise DgflowError(f"{path} exists already, and is left as it is. Move it away first.")
    for path, text in files.items():
        write_text(path, text)
    print(f"Wrote {' and '.join(map(str, files))}. Next: dgflow run{' --profile slurm' * slurm}")
    return 0


def _preset(name: str | None) -> str:
    if name:
        return (PRESETS / f"{name}.yaml").read_text(encoding="utf-8")
    # Without the catalogues, so that a later release's corrections to them still apply.
    settings = DEFAULT_CONFIG.read_text(encoding="utf-8").partition("\nbackbones:\n")[0]
    return f"{settings}\n{CATALOGUES}"


def config_for(path: Path, settings: Settings, experiments: str) -> str:
    """`experiments` is a template, whose `on` becomes the dataset and a backbone."""
    entry = entry_for(path, settings)
    reading = Reading.of(entry.runtime().reading)
    survey = examine(locate(path, reading), reading)
    try:
        reading.raise_problems(str(path))
    except DgflowError as error:
        raise DgflowError(f"{error}\n{AS_FLAGS}") from error
    for warning in survey.warnings:
        print(f"dgflow: warning: {warning}", file=sys.stderr)
    given = entry.model_dump(include=set(settings))
    name = re.sub(r"[\W_]+", "_", path.resolve().name.split(".")[0]).strip("_") or "data"
    if name in read_yaml(DEFAULT_CONFIG)["datasets"]:
        name = f"my_{name}"
    two = len(survey.domains) == 2
    return (OWN_DATA + experiments).format(
        name=quoted(name),
        path=quoted(str(path)),
        settings="".join(
            f"\n    {k}: {json.dumps(v, ensure_ascii=False)}" for k, v in given.items()
        ),
        domains=listed(list(map(quoted, survey.domains)), most=20),
        on=f"datasets: [{quoted(name)}], backbones: [{'raw' if survey.width else 'resnet18_a1'}]",
        selection=", selection: [instance_wise, oracle]" if two else "",
        variance="# Needs three domains: " if two else "",
    )
