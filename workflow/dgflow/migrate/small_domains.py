"""Keep testing on small domains in a project whose results were made that way.

Older releases tested on every domain that could be split. Treating the small ones as training data
changes the key of every run, so it begins only when the dataset changes, or its manifests are
deleted.
"""

from pathlib import Path

from dgflow.core.errors import DgflowError
from dgflow.data.small_domains import describe_small_domains, small_domains_warning
from dgflow.data.survey import Survey
from dgflow.inputs.jobs import Manifest
from dgflow.jobs.job import Job
from dgflow.jobs.record import read_header


def keep_testing_small_domains(survey: Survey, listing: Job) -> None:
    """Clear `survey.small_domains` if an older release listed these very examples.

    Manifests that are up to date are never written again, so the answer is the same after a run.

    Parameters
    ----------
    survey
        The dataset's survey. Its warning about small domains is replaced too.
    listing
        The job that writes the dataset's manifests.
    """
    can_all_be_split = all(domain.can_be_split for domain in survey.domains.values())
    if not can_all_be_split or not all(_is_from_older_release(part) for part in listing.parts):
        return
    folder = Path(listing.parts[0].output).parent
    warning = small_domains_warning(survey)
    replacement = (
        f"{describe_small_domains(survey)}. This project still tests on such domains, so that its "
        f"results from an earlier release stay valid. To stop testing on them, delete {folder}. "
        "Those runs are then repeated"
    )
    survey.warnings = [replacement if line == warning else line for line in survey.warnings]
    survey.small_domains = []


def _is_from_older_release(job: Job) -> bool:
    """Return whether a domain's manifest is up to date, and was written before the rule existed."""
    path = Path(job.output)
    try:
        # Headers have had the field `columns` for as long as there has been a rule.
        return "columns" not in read_header(path) and Manifest.read(path).settings == job.spec
    except DgflowError:
        return False
