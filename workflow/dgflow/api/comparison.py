"""Make or open the project of a comparison on one dataset, and prepare its run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from dgflow.api.comparison_config import (
    apply_choices,
    errors_named_as_typed,
    find_comparisons,
    has_path,
    render_comparison,
)
from dgflow.api.dataset import (
    choose_dataset_name,
    make_dataset_entry,
    render_dataset,
    survey_dataset,
)
from dgflow.api.preview import print_comparisons, print_duration
from dgflow.api.project import CONFIG_FILE
from dgflow.api.settings import COMPARISON_SETTINGS, ComparisonSettings, DatasetSettings, Wording
from dgflow.api.snakemake_call import SnakemakeCall
from dgflow.console.printing import print_section
from dgflow.console.summary import print_summary
from dgflow.core.errors import DgflowError
from dgflow.core.files import require_writable, write_text
from dgflow.core.memo import stop_writing
from dgflow.core.names import join_names
from dgflow.data.survey import Survey
from dgflow.inputs.settings import DatasetEntry
from dgflow.pipeline.config import Config, experiments_of
from dgflow.pipeline.plan import Plan, build_plan


@dataclass(frozen=True)
class Comparison:
    """A request to compare methods on a dataset, with the current folder as the project.

    If the folder has a config.yaml already, that file is not changed, and must compare methods on
    the same dataset with the same settings. The choices then apply to this run only.

    Attributes
    ----------
    path : Path
        The dataset's folder or file.
    settings : dict
        How to read the dataset.
    choices : dict
        What to compare, as far as the caller has said.
    snakemake : SnakemakeCall
        The call that will run the comparison.
    wording : Wording
        How messages refer to the caller's settings.
    """

    path: Path
    settings: DatasetSettings
    choices: ComparisonSettings
    snakemake: SnakemakeCall
    wording: Wording

    def plan(self) -> Plan:
        """Read the dataset, write config.yaml if there is none, and return the plan of this run."""
        if Path.cwd().is_relative_to(self.path.resolve()):
            raise DgflowError(
                f"the current folder is inside the dataset {self.path}, so results would be "
                "written among the data. Run this from a folder outside it."
            )
        return self._open_project() if CONFIG_FILE.exists() else self._create_project()

    @contextmanager
    def ready_to_run(self, plan: Plan) -> Iterator[None]:
        """Say what will be compared. Within this block, `snakemake.execute` runs that plan."""
        with TemporaryDirectory() as folder:
            if self.choices and self._differs_from_config(plan):
                self._override_experiments(plan.config, Path(folder))
                names = join_names([self.wording.name(setting) for setting in self.choices])
                print(f"\nUsing {names} for this run only. {CONFIG_FILE} is not changed.")
            print_comparisons(plan, self.path)
            if self.snakemake.is_local:
                print_duration(plan, self.path, self.choices, self.snakemake, self.wording)
            print(flush=True)
            yield

    def render_config(self) -> tuple[str, Survey]:
        """Read the dataset, and return the text of a new project's config and the survey."""
        entry = make_dataset_entry(self.path, self.settings, self.wording)
        survey = survey_dataset(entry, self.settings, self.wording)
        text = render_dataset(entry, self.settings, survey)
        text += render_comparison(choose_dataset_name(self.path), survey, self.choices)
        return text, survey

    def _create_project(self) -> Plan:
        require_writable(Path())
        text, survey = self.render_config()

        # A draft is planned first, so that a mistake in a choice leaves no broken config behind.
        with (
            TemporaryDirectory() as folder,
            errors_named_as_typed(COMPARISON_SETTINGS, self.wording),
        ):
            draft = Path(folder) / CONFIG_FILE
            write_text(draft, text)
            config = self.snakemake.load_config(draft)
            plan = build_plan(apply_choices(config, self.path, self.choices))
        write_text(CONFIG_FILE, text)

        _print_survey(survey)
        print(f"\nWrote {CONFIG_FILE}. To change the comparison, edit it and run this again.")
        return plan

    def _open_project(self) -> Plan:
        if self.snakemake.settings.dryrun:
            stop_writing()
        config = self.snakemake.load_config()
        survey = survey_dataset(self._find_matching_entry(config), self.settings, self.wording)
        with errors_named_as_typed(self.choices, self.wording):
            plan = build_plan(apply_choices(config, self.path, self.choices))
        _print_survey(survey)
        return plan

    def _find_matching_entry(self, config: Config) -> DatasetEntry:
        """Return the entry of a compared dataset that has this path and these settings."""
        entries = []
        for experiment in find_comparisons(config, self.path).values():
            datasets = [config.datasets[name] for name in experiment.datasets]
            entries += [entry for entry in datasets if has_path(entry, self.path)]
        if not entries:
            raise DgflowError(
                f"{CONFIG_FILE} already exists, and has no `compare` experiment on {self.path}. "
                f"Add one to it, or {self.wording.elsewhere}."
            )
        # The settings agree with an entry if applying them changes nothing.
        for entry in entries:
            if make_dataset_entry(self.path, self.settings, self.wording, base=entry) == entry:
                return entry
        raise DgflowError(
            f"these {self.wording.noun}s differ from the settings for {self.path} in "
            f"{CONFIG_FILE}. To change how the dataset is read, edit that file."
        )

    def _differs_from_config(self, plan: Plan) -> bool:
        return experiments_of(plan.config) != experiments_of(self.snakemake.load_config())

    def _override_experiments(self, config: Config, folder: Path) -> None:
        """Make Snakemake run this config's experiments, by giving it one more config file."""
        file = folder / "choices.yaml"
        write_text(file, yaml.safe_dump({"experiments": config.experiments}, sort_keys=False))
        settings = self.snakemake.settings
        settings.configfile = [*(settings.configfile or []), file]
        # `--config` would win over the file, which already includes what it says of experiments.
        entries = settings.config or []
        settings.config = [entry for entry in entries if not entry.startswith("experiments=")]


def _print_survey(survey: Survey) -> None:
    print_summary(survey)
    print_section("Warnings", survey.warnings)
    print_section("Notes", survey.notes)
