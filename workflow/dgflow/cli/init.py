"""`dgflow init`: writes a config to start from."""

import json
import re
from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.core.files import write_text
from dgflow.core.layout import DEFAULT_CONFIG, PRESETS, PROFILES
from dgflow.core.names import listed
from dgflow.data.example import Reading
from dgflow.data.readers import locate
from dgflow.data.survey import take_survey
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
    path: {path}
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


def init(preset: str | None, data: Path | None, slurm: bool) -> int:
    files = (
        {PROFILE: (PROFILES / "slurm" / "config.yaml").read_text(encoding="utf-8")} if slurm else {}
    )
    only_profile = slurm and CONFIG.exists() and not (preset or data)
    if not only_profile:
        files[CONFIG] = config_for(data, EVERY_STUDY) if data else _preset(preset)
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


def config_for(path: Path, experiments: str) -> str:
    """`experiments` is a template, whose `on` becomes the dataset and a backbone."""
    reading = Reading()
    survey = take_survey(locate(path, reading), reading)
    reading.raise_problems(str(path))
    if len(survey.domains) < 2:
        raise DgflowError(
            f"{path} has one domain, '{next(iter(survey.domains))}', and every study needs two."
        )
    name = re.sub(r"[\W_]+", "_", path.resolve().name.split(".")[0]).strip("_") or "data"
    if name in read_yaml(DEFAULT_CONFIG)["datasets"]:
        name = f"my_{name}"
    two = len(survey.domains) == 2
    return (OWN_DATA + experiments).format(
        name=_quoted(name),
        path=_quoted(str(path)),
        domains=listed(list(map(_quoted, survey.domains)), most=20),
        on=f"datasets: [{_quoted(name)}], backbones: [{'raw' if survey.width else 'resnet18_a1'}]",
        selection=", selection: [instance_wise, oracle]" if two else "",
        variance="# Needs three domains: " if two else "",
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
