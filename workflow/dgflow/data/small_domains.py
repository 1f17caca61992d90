"""Finds the domains that are too small to test on.

Every test domain counts equally in a score, so a domain of two examples would add as much to it as
one of 50,000. Such a domain is used only for training.
"""

from collections.abc import Mapping
from statistics import fmean

from dgflow.core.names import format_count, join_names
from dgflow.data.example import Reading
from dgflow.data.survey import DomainSummary, Survey

# A domain is small if it is below both limits. Where all domains have few examples, none is small.
MIN_EXAMPLES = 20
MIN_SHARE_OF_MEAN_SIZE = 0.1
MAX_NAMES_SHOWN = 10


def check_domain_sizes(survey: Survey, reading: Reading) -> bool:
    """Fill in `survey.small_domains`, and return whether enough domains are left to test on.

    Small domains get a warning. It is a problem if fewer than two others are left. If the user
    accepts that problem, every domain that can be split is tested on.
    """
    unsplittable = [name for name, domain in survey.domains.items() if not domain.can_be_split]
    survey.small_domains = unsplittable
    if len(survey.testable_domains) < 2:
        _report_unsplittable(survey, reading)
        return False

    # A benchmark keeps its published protocol.
    if not reading.is_benchmark:
        survey.small_domains = find_small_domains(survey.domains)
    if len(survey.testable_domains) < 2:
        reading.add_overridable_error(
            "small_domains",
            f"every study needs at least two domains, but {describe_small_domains(survey)}",
            "Add examples, or merge small domains with `rename`.",
        )
        if "small_domains" not in reading.accept:
            return False
        survey.small_domains = unsplittable
    if survey.small_domains:
        reading.warnings.add(small_domains_warning(survey))
    return True


def small_domains_warning(survey: Survey) -> str:
    """Return the warning that names the small domains, and says what becomes of them."""
    return (
        f"{describe_small_domains(survey)}. The `compare` study uses such domains only for "
        "training, and the other studies leave them out"
    )


def describe_small_domains(survey: Survey) -> str:
    """Return a clause that counts the small domains and their examples, and names them."""
    n_domains = len(survey.small_domains)
    n_examples = sum(survey.domains[name].size for name in survey.small_domains)
    examples = format_count(n_examples, "example")
    names = [f"'{name}' ({_describe_size(survey.domains[name])})" for name in survey.small_domains]
    if n_domains == 1:
        subject = f"1 domain with {examples} is"
    else:
        subject = f"{n_domains:,} domains with {examples} in all are"
    return f"{subject} too small to test on: {join_names(names, MAX_NAMES_SHOWN)}"


def find_small_domains(domains: Mapping[str, DomainSummary]) -> list[str]:
    """Return the domains that cannot be split, and those that are far smaller than the rest."""
    sizes = [domain.size for domain in domains.values() if domain.can_be_split]
    min_size = 0.0
    if sizes:
        min_size = min(MIN_EXAMPLES, MIN_SHARE_OF_MEAN_SIZE * fmean(sizes))
    return [
        name
        for name, domain in domains.items()
        if not domain.can_be_split or domain.size < min_size
    ]


def _describe_size(domain: DomainSummary) -> str:
    if domain.size > 1 and not domain.can_be_split:
        return f"{domain.size:,} in one group"
    return f"{domain.size:,}"


def _report_unsplittable(survey: Survey, reading: Reading) -> None:
    """Report a dataset in which all domains, or all but one, are a single example or group."""
    n_domains = len(survey.domains)
    n_small = len(survey.small_domains)
    count = (
        f"each of the {n_domains:,}"
        if n_small == n_domains
        else f"{n_small:,} of the {n_domains:,}"
    )
    verb = "have" if 1 < n_small < n_domains else "has"
    names = join_names([f"'{name}'" for name in survey.small_domains])

    has_groups = any(survey.domains[name].size > 1 for name in survey.small_domains)
    remedy = "A domain should be a source of many examples, such as a hospital."
    if has_groups:
        remedy = "A domain must hold several groups, as a hospital holds several patients."
    if survey.feature_names:
        remedy += " Choose another column as the `domain` in `columns`."
    else:
        remedy += f" {reading.layout_hint() or 'Merge small ones with `rename`.'}"
    unit = "group" if has_groups else "example"
    reading.problems.add(
        f"{count} domains {verb} only one {unit} ({names}), but every study needs two domains "
        "that can be split into train and test",
        remedy,
    )
