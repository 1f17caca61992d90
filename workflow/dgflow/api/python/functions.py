"""`dgflow.compare` and `dgflow.run`, which do from Python what the commands do."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from dgflow.api.dataset import make_dataset_entry
from dgflow.api.project import CONFIG_FILE
from dgflow.api.python import keywords
from dgflow.api.python.frames import FRAME_FILE, write_frame
from dgflow.api.python.messages import Request
from dgflow.api.python.parent import run_in_child
from dgflow.api.python.paths import path_from_project, with_paths_from_project
from dgflow.api.python.result import Result
from dgflow.console.screens import open_screen
from dgflow.core.errors import DgflowError, describe_os_error, suggest
from dgflow.data.example import Reading
from dgflow.data.readers import locate
from dgflow.inputs.settings import READING_SETTINGS
from dgflow.pipeline.yaml_file import read_yaml

AnyPath = str | os.PathLike[str]


def compare(
    data: Any = None,
    *,
    domain: Any = None,
    label: Any = None,
    folder: AnyPath = ".",
    backbones: str | Sequence[str] | None = None,
    methods: str | Sequence[str] | None = None,
    seeds: int | None = None,
    metric: str | None = None,
    splits: Any = None,
    targets: str | Sequence[str] = (),
    cores: int | None = None,
    profile: AnyPath | None = None,
    quiet: bool = False,
    **settings: Any,
) -> Result:
    """Compare methods on a dataset, and train the recommended one on all of its domains.

    This is `dgflow compare`. Finished work is kept in `folder`, so the same call again trains
    nothing, and an interrupted call continues where it stopped.

    Parameters
    ----------
    data : data frame or path
        A path may name a table, a folder or an archive. A frame is stored in `folder`.
    domain, label : column names, optional
        The columns with each row's domain and label, unless they have those very names.
    folder : path
        The project's folder, which is created if necessary. Use one for each dataset.
    backbones, methods : list of str, optional
        What to compare. The defaults depend on the data.
    seeds : int, optional
        The number of random seeds.
    metric : str, optional
        The score to rank by, such as "balanced_accuracy" or "mae".
    splits : str, dict or list, optional
        How to choose the test domains, such as "forward" or {"folds": 5}.
    targets : list of str
        What to make, such as ["leaderboard"]. By default, everything is made.
    cores : int, optional
        The number of cores to use. By default, all are used.
    profile : str or path, optional
        A Snakemake profile, such as "slurm".
    quiet : bool
        Whether to show no progress and no messages.
    **settings
        The columns `group`, `id` and `text`, and any setting of a dataset in the config, such as
        `ignore_columns=["notes"]` or `missing={"chol": [0]}`.

    Returns
    -------
    Result
        It has the `leaderboard`, the `model` and the path of the `report`.

    Raises
    ------
    DgflowError
        If an argument or the data is wrong, or a job fails.

    Examples
    --------
    >>> result = dgflow.compare(patients, domain="hospital", label="disease", folder="heart")
    >>> result.model.predict(new_patients)
    array([0, 1, 1])
    """
    _refuse_unknown(settings, compare, [*keywords.ROLE_KEYWORDS, *READING_SETTINGS])
    with _explaining_os_errors(), TemporaryDirectory(prefix="dgflow-") as exchange:
        project = _read_folder(folder)
        request = _start_request(targets, cores, profile)
        request.settings = keywords.read_dataset_keywords(domain=domain, label=label, **settings)
        request.choices = keywords.read_comparison_keywords(
            backbones=backbones, methods=methods, seeds=seeds, metric=metric, splits=splits
        )
        if isinstance(data, str | os.PathLike):
            _add_path(request, keywords.read_path("data", data), project)
        else:
            _add_frame(request, data, project, draft=Path(exchange) / FRAME_FILE)
        return _run_request(request, project, Path(exchange), quiet)


def run(
    config: Mapping[str, Any] | AnyPath | None = None,
    folder: AnyPath = ".",
    targets: str | Sequence[str] = (),
    *,
    cores: int | None = None,
    profile: AnyPath | None = None,
    quiet: bool = False,
    **unknown: Any,
) -> Result:
    """Run the experiments of a config, as `dgflow run` does.

    Parameters
    ----------
    config : dict or path, optional
        The config, or its YAML file. By default it is config.yaml in `folder`. A dict is saved
        under that name, unless the folder has a config of your own. Like a file, it then applies on
        top of that one, for this run only.
    folder : path
        The project's folder, which is created if necessary.
    targets : list of str
        What to make, such as ["leaderboard"]. By default, everything is made.
    cores : int, optional
        The number of cores to use. By default, all are used.
    profile : str or path, optional
        A Snakemake profile, such as "slurm".
    quiet : bool
        Whether to show no progress and no messages.

    Returns
    -------
    Result
        It has the path of the `report`, and any `leaderboard` and `model` that the run made.

    Raises
    ------
    DgflowError
        If an argument, the config or the data is wrong, or a job fails.

    Examples
    --------
    >>> dgflow.run("config.yaml", cores=4).report
    PosixPath('/home/ada/study/results/report.html')
    """
    _refuse_unknown(unknown, run, [])
    with _explaining_os_errors(), TemporaryDirectory(prefix="dgflow-") as exchange:
        project = _read_folder(folder)
        request = _start_request(targets, cores, profile)
        values = _read_config(config, project)
        if values is not None:
            request.config = with_paths_from_project(values, project)
            request.saves_config = isinstance(config, Mapping)
        return _run_request(request, project, Path(exchange), quiet)


def _refuse_unknown(given: Mapping[str, Any], function: Any, further_names: list[str]) -> None:
    """Raise an error, with a suggestion, for a keyword that a function does not take."""
    parameters = inspect.signature(function).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    for name in given:
        if name not in further_names:
            advice = suggest(name, names + further_names)
            raise DgflowError(f"dgflow.{function.__name__} has no argument `{name}`. {advice}")


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DgflowError(describe_os_error(error)) from error


def _read_folder(folder: object) -> Path:
    """Return the project's folder as an absolute path, which a later `chdir` does not affect."""
    project = keywords.read_path("folder", folder).resolve()
    if project.exists() and not project.is_dir():
        raise DgflowError(f"`folder` should be a folder, but {folder} is a file.")
    return project


def _start_request(targets: object, cores: object, profile: object) -> Request:
    """Return a request with the arguments that both functions take."""
    request = Request(keywords.read_targets(targets), cores=None, profile=None)
    if cores not in (None, "all"):
        request.cores = keywords.read_count("cores", cores)
    if profile is not None:
        # A profile that is no folder here is a name, which Snakemake looks up.
        path = keywords.read_path("profile", profile)
        request.profile = str(path.resolve() if path.is_dir() else path)
    return request


def _add_path(request: Request, path: Path, project: Path) -> None:
    """Make the dataset at a path the subject of a request."""
    entry = make_dataset_entry(path, request.settings, keywords.AS_KEYWORDS)
    locate(path, Reading.of(entry.runtime().reading))  # This explains a path that does not exist.
    if project.is_relative_to(path.resolve()):
        raise DgflowError(
            f"`folder` is inside the dataset {path}, so results would be written among the data. "
            "Pass a `folder` outside it."
        )
    request.dataset = str(path_from_project(path, project))


def _add_frame(request: Request, data: Any, project: Path, draft: Path) -> None:
    """Make a data frame the subject of a request, and write it to the file `draft`."""
    # Tables of Polars and of Arrow can convert themselves.
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        raise DgflowError(f"`data` should be a data frame or a path, not {type(data).__name__}.")
    entry = make_dataset_entry(FRAME_FILE, request.settings, keywords.AS_KEYWORDS)
    caller_folder = path_from_project(Path(), project)
    write_frame(frame, draft, entry.runtime().reading, caller_folder)
    if entry.layout:
        request.settings["layout"] = str(caller_folder / entry.layout)
    request.dataset = str(FRAME_FILE)
    request.frame_draft = str(draft)


def _read_config(config: object, project: Path) -> dict[str, Any] | None:
    """Return the values of the argument `config`, or None if it stands for the project's own."""
    if isinstance(config, Mapping):
        return keywords.to_plain("config", config)
    own_file = project / CONFIG_FILE
    if config is None:
        if not own_file.is_file():
            raise DgflowError(
                f"there is no {CONFIG_FILE} in {project}. Pass `config` as a dict or as the path "
                "of a YAML file."
            )
        return None

    file = keywords.read_path("config", config)
    if file.is_dir():
        raise DgflowError(
            f"`config` should be a dict or a file, but {file} is a folder. To run the project in "
            "it, pass it as `folder`."
        )
    return None if file.resolve() == own_file.resolve() else read_yaml(file)


def _run_request(request: Request, project: Path, exchange: Path, quiet: bool) -> Result:
    project.mkdir(parents=True, exist_ok=True)
    with open_screen(quiet) as screen:
        if project != Path.cwd():
            screen.print(f"Working in {project}. The paths below are relative to it.\n")
        outcome = run_in_child(request, project, exchange, screen)
        result = Result(project, outcome)
        if outcome.report:
            screen.print_summary(result.summary)
            screen.print(f"Report: {result.report}")
    return result
