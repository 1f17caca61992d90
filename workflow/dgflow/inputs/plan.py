"""Plan the jobs that turn datasets and backbones into features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from dgflow.backbones.catalogue import NETWORK_SIZES, TOKENS_PER_TIMED_TEXT, NetworkSize
from dgflow.backbones.configs import check_known_configs
from dgflow.backbones.description import (
    LIBRARIES_WITHOUT_WEIGHTS,
    OWN_POOLING,
    OWN_SIZE,
    USUAL_MAX_TOKENS,
    USUAL_SIZE,
    Encoding,
    Origin,
)
from dgflow.backbones.sentences.files import folder_digest
from dgflow.core.digest import digest
from dgflow.core.errors import config_error
from dgflow.core.memo import remembered_digest
from dgflow.core.names import natural_order, slug
from dgflow.core.typed_json import decode
from dgflow.data.columns import encoded_types
from dgflow.data.example import ReadingOptions
from dgflow.data.links import links_digest
from dgflow.data.readers.mnist import SIDE
from dgflow.data.survey import Survey
from dgflow.data.table_encoding import encoded_width
from dgflow.inputs.backbone_names import parts_of
from dgflow.inputs.jobs import (
    DownloadDataset,
    ExtractFeatures,
    FetchWeights,
    IndexFeatures,
    IndexSubset,
    JoinFeatures,
    ListDomain,
    ListDomains,
)
from dgflow.inputs.settings import BackboneEntry, DatasetEntry
from dgflow.inputs.survey import cached_survey
from dgflow.jobs.index import IndexFiles
from dgflow.jobs.job import SECONDS_PER_IMAGE, Cost, Job, Jobs, Names
from dgflow.migrate.recipes import choose_image_size, choose_recipe

# These stand in for numbers that are unknown until jobs have run. They affect only the costs.
GUESSED_DOMAIN_SIZE = 10_000
GUESSED_CLASSES = 10
GUESSED_NETWORK = NetworkSize(width=2048, seconds_per_example=SECONDS_PER_IMAGE)
GUESSED_SENTENCE_ENCODER = NetworkSize(width=768, seconds_per_example=0.25)
CHARACTERS_PER_TOKEN = 4
TFIDF_WIDTH = 1000
"""A sparse row of tfidf costs about as much as this many dense features."""

DOWNLOAD_COST = Cost(minutes=720)
WEIGHTS_COST = Cost(minutes=60, seconds=10)
MB_PER_FLOAT32 = 4e-6
DECODING_SECONDS = 0.004
"""This part of the time for an image does not depend on the backbone's `image_size`."""
SUBSET_NAME_LENGTH = 16


@dataclass(frozen=True)
class DatasetSummary:
    """This is what planning knows about a dataset before any job has run."""

    sizes: dict[str, int]
    """This maps each domain to its number of examples."""
    classes: int
    """This is the number of a model's outputs, which is 1 in regression."""
    survey: Survey

    @property
    def examples(self) -> int:
        """Return the number of examples in all domains."""
        return sum(self.sizes.values())


class InputPlanner:
    """Add each download, manifest and extraction to the plan when a study first asks for it.

    A `backbone` here is a name from an experiment, so it may join several of the config's.

    Parameters
    ----------
    datasets, backbones
        The config's entries, by name.
    jobs
        The plan's jobs, to which new ones are added.
    precision
        The config's `precision`.
    widths
        The number of features of each backbone for which it has been measured.
    """

    def __init__(
        self,
        datasets: Mapping[str, DatasetEntry],
        backbones: Mapping[str, BackboneEntry],
        jobs: Jobs,
        precision: str,
        widths: Mapping[str, int],
    ) -> None:
        self.datasets = datasets
        self.backbones = backbones
        self.jobs = jobs
        self.precision = precision
        self.widths = widths

        # Studies call these cached methods, so that they all share one job for each file.
        self.contents = cache(self._find_contents)
        self.manifests = cache(self._plan_manifests)
        self.weights = cache(self._plan_weights)
        self.features = cache(self._plan_features)
        self.subset = cache(self._plan_subset)
        self.isolated_subset = cache(partial(self._plan_subset, finds_links=True))
        self.encoding = cache(self._choose_encoding)

    def parts(self, backbone: str) -> tuple[str, ...]:
        """Return the backbones that a name joins, or else the name alone."""
        return parts_of(backbone, self.backbones)

    def is_joined(self, backbone: str) -> bool:
        """Return whether a name joins several backbones, as `dinov2_small+resnet18_a1` does."""
        return len(self.parts(backbone)) > 1

    def seconds_per_image(self, backbone: str) -> float:
        """Return the expected time to decode an image and run one network on the reference core."""
        image_size = self.backbones[backbone].image_size or USUAL_SIZE
        network_seconds = self._network_size(backbone).seconds_per_example - DECODING_SECONDS
        return DECODING_SECONDS + network_seconds * (image_size / USUAL_SIZE) ** 2

    def seconds_per_example(self, dataset: str, backbone: str) -> float:
        """Return the expected time for one network's features of an image or a text."""
        if not self.encoding(dataset, backbone).is_sentence_encoder:
            return self.seconds_per_image(backbone)
        contents = self.contents(dataset)
        n_tokens = contents.survey.n_text_characters / contents.examples / CHARACTERS_PER_TOKEN
        n_tokens = min(n_tokens, self.backbones[backbone].max_tokens or USUAL_MAX_TOKENS)
        return self._network_size(backbone).seconds_per_example * n_tokens / TOKENS_PER_TIMED_TEXT

    def width(self, dataset: str, backbone: str) -> int:
        """Return the number of features for each example, or a guess if it is not known yet."""
        survey = self.contents(dataset).survey
        table_width = survey.width or 0
        if survey.is_mixed and survey.feature_columns:
            table_width = encoded_width(survey.feature_columns, survey.n_categories)
        return table_width + sum(self._own_width(dataset, part) for part in self.parts(backbone))

    def published_totals(self, dataset: str) -> list[int]:
        """Return the number of examples in each published copy of a dataset that has several."""
        return self.datasets[dataset].runtime().reading.published_totals

    def _own_width(self, dataset: str, backbone: str) -> int:
        """Return the number of features that one backbone makes, beside those of a table."""
        encoding = self.encoding(dataset, backbone)
        if encoding.library == "raw":
            return math.prod(encoding.shape) if encoding.shape else 0
        if encoding.library == "tfidf":
            return TFIDF_WIDTH
        return self.widths.get(backbone, self._network_size(backbone).width)

    def _network_size(self, backbone: str) -> NetworkSize:
        entry = self.backbones[backbone]
        is_for_text = entry.library == "sentence_transformers"
        guess = GUESSED_SENTENCE_ENCODER if is_for_text else GUESSED_NETWORK
        return NETWORK_SIZES.get(entry.model or "", guess)

    def _choose_encoding(self, dataset: str, backbone: str) -> Encoding:
        """Return the settings that decide a backbone's features on a dataset."""
        if self.is_joined(backbone):
            # It has no settings of its own, because each of its parts has an encoding.
            return Encoding("joined")
        entry = self.backbones[backbone]
        pixel_range = self.datasets[dataset].pixel_range
        survey = self.contents(dataset).survey
        if entry.library == "raw":
            return _raw_encoding(survey, entry.image_size or USUAL_SIZE, pixel_range)
        if entry.library == "tfidf":
            return Encoding("tfidf")
        if entry.library == "sentence_transformers":
            return _sentence_encoding(entry)

        settings = entry.model_dump() | {
            "model": entry.model or "",
            "local": bool(entry.path),
            "image_size": entry.image_size or OWN_SIZE,
            "pooling": entry.pooling or "class_token",
            "pixel_range": pixel_range,
            "checks": entry.checks(),
        }
        encoding = decode(Encoding, settings)
        (weights_job,) = self.weights(backbone)
        path = entry.runtime().path
        check_known_configs(encoding, path, entry.revision)
        return replace(
            encoding,
            image_size=choose_image_size(encoding, path, weights_job),
            recipe=choose_recipe(encoding, path, weights_job),
        )

    def _find_contents(self, dataset: str) -> DatasetSummary:
        """Read a user's dataset. For a download, take what the config says about it."""
        location = self.datasets[dataset].runtime()
        options = location.reading
        if location.path:
            survey = cached_survey(dataset, location.path, options)
            sizes = {domain: summary.size for domain, summary in survey.domains.items()}
        else:
            is_mnist = options.format in ("mnist", "mlxtend")
            survey = Survey(image_sizes=[[SIDE, SIDE]] if is_mnist else [], grey=is_mnist)
            if options.task == "regression":
                survey.task = options.task
                survey.decimal_mark = options.decimal or "."
            domains = sorted(options.domains.keys() - options.ignore_domains, key=natural_order)
            sizes = {domain: options.domains[domain] or GUESSED_DOMAIN_SIZE for domain in domains}
        if survey.task == "regression":
            return DatasetSummary(sizes, 1, survey)
        n_classes = len(survey.classes) or location.classes or GUESSED_CLASSES
        return DatasetSummary(sizes, n_classes, survey)

    def _plan_manifests(self, dataset: str) -> Job:
        """Return the job that writes a dataset's manifests, which has one part for each domain."""
        entry = self.datasets[dataset]
        location = entry.runtime()
        contents = self.contents(dataset)
        names = Names(dataset=dataset)

        inputs = {}
        if location.sources and not location.path:
            sources = [source.without_addresses() for source in location.sources]
            inputs["download"] = [
                self.jobs.add(DownloadDataset(sources), names, cost=DOWNLOAD_COST)
            ]

        parts = []
        for domain in contents.sizes:
            spec = ListDomain(
                domain=domain,
                bad_images=entry.bad_images,
                feature_names=tuple(contents.survey.feature_names),
                feature_types=encoded_types(contents.survey.feature_columns),
                text_columns=tuple(contents.survey.text_columns),
                pixel_range=entry.pixel_range if entry.bad_images == "salvage" else None,
            )
            if location.path:
                spec = replace(spec, fingerprint=f"{contents.survey.domains[domain].fingerprint:x}")
            else:
                spec = replace(spec, reading=_options_that_affect_examples(location.reading))
            parts.append(self.jobs.add(spec, names, inputs, domain=slug(domain)))

        listing = self._index_spec(ListDomains, dataset, tuple(contents.sizes))
        return self.jobs.add(listing, names, inputs, cost=_listing_cost(contents), parts=parts)

    def _plan_weights(self, backbone: str) -> list[Job]:
        """Return the jobs that fetch a backbone's weights. `raw` and `tfidf` have none."""
        if self.is_joined(backbone):
            return [job for part in self.parts(backbone) for job in self.weights(part)]
        entry = self.backbones[backbone]
        if entry.library in LIBRARIES_WITHOUT_WEIGHTS:
            return []
        path = entry.runtime().path
        if path and not path.exists():
            raise config_error(f"backbones.{backbone}.path", f"{path} does not exist.")
        origin = Origin(entry.library, entry.model or "", entry.weights, entry.revision)
        sha256 = None
        if path and entry.library == "sentence_transformers":
            sha256 = folder_digest(path, remembered_digest)
        elif path:
            sha256 = remembered_digest(path)
        spec = FetchWeights(origin, sha256)
        return [self.jobs.add(spec, Names(backbone=backbone), cost=WEIGHTS_COST)]

    def _plan_features(self, dataset: str, backbone: str) -> Job:
        """Plan the extraction of every domain, and return the job that indexes their files."""
        if self.is_joined(backbone):
            return self._plan_joins(dataset, backbone)
        names = Names(dataset=dataset, backbone=backbone)
        sizes = self.contents(dataset).sizes
        spec = ExtractFeatures(self.encoding(dataset, backbone))
        width = self.width(dataset, backbone)
        manifests = self.manifests(dataset).parts
        weights = self.weights(backbone)
        seconds_per_example = self.seconds_per_example(dataset, backbone) if weights else None

        extractions = []
        for manifest, (domain, n_rows) in zip(manifests, sizes.items(), strict=True):
            extraction = self.jobs.add(
                spec,
                names,
                {"manifest": [manifest], "weights": weights},
                cost=_extraction_cost(n_rows, width, seconds_per_example),
                precision=self.precision if weights else "auto",
                domain=slug(domain),
            )
            extractions.append(extraction)
        index = self._index_spec(IndexFeatures, dataset, tuple(sizes))
        return self.jobs.add(index, names, {"files": extractions})

    def _plan_joins(self, dataset: str, backbone: str) -> Job:
        """Plan the join of every domain's features, and return the job that indexes their files."""
        names = Names(dataset=dataset, backbone=backbone)
        sizes = self.contents(dataset).sizes
        width = self.width(dataset, backbone)
        parts = self.parts(backbone)
        part_indexes = [self.features(dataset, part) for part in parts]

        joins = []
        for position, (domain, n_rows) in enumerate(sizes.items()):
            extractions = [index.inputs["files"][position] for index in part_indexes]
            spec = JoinFeatures(parts, tuple(job.planned_key for job in extractions))
            cost = _join_cost(n_rows, width)
            joins.append(
                self.jobs.add(spec, names, {"parts": extractions}, cost=cost, domain=slug(domain))
            )
        index = self._index_spec(IndexFeatures, dataset, tuple(sizes))
        # A part's own index checks that its domains have one precision and one environment.
        return self.jobs.add(index, names, {"files": joins, "parts": part_indexes})

    def _plan_subset(self, index: Job, domains: tuple[str, ...], finds_links: bool = False) -> Job:
        """Return an index like `index`, of features or manifests, that lists only these domains.

        With `finds_links`, the other domains do not even help to judge which examples are copies.
        """
        all_domains = self.contents(index.names.dataset).sizes
        if len(domains) == len(all_domains) and not finds_links:
            return index
        job_of_domain = dict(zip(all_domains, index.parts or index.inputs["files"], strict=True))
        inputs = {"files": [job_of_domain[domain] for domain in domains]}
        if part_indexes := index.inputs.get("parts"):
            subset = self.isolated_subset if finds_links else self.subset
            inputs["parts"] = [subset(part, domains) for part in part_indexes]
        file_name = digest(index.output, domains)[:SUBSET_NAME_LENGTH]
        spec = self._index_spec(IndexSubset, index.names.dataset, domains)
        if finds_links:
            spec = replace(spec, links_digest="", finds_links=True)
            file_name += "-isolated"
        return self.jobs.add(spec, index.names, inputs, subset=file_name)

    def _index_spec(
        self, kind: type[IndexFiles], dataset: str, domains: tuple[str, ...]
    ) -> IndexFiles:
        """Return the spec of an index, whose key depends on the links among its own domains."""
        survey = self.contents(dataset).survey
        return kind(domains, links_digest(survey.links, domains), survey.task, survey.decimal_mark)


def _raw_encoding(
    survey: Survey, image_size: int, pixel_range: tuple[float, float] | None
) -> Encoding:
    """Return the encoding that takes a table's columns or an image's pixels as the features."""
    if survey.width:
        return Encoding("raw")
    # Images keep their size if they all have the same one and it is small enough.
    if len(survey.image_sizes) == 1 and max(survey.image_sizes[0]) <= image_size:
        size = survey.image_sizes[0]
    else:
        size = [image_size, image_size]
    channels = 1 if survey.grey else 3
    return Encoding("raw", shape=(*size, channels), pixel_range=pixel_range)


def _sentence_encoding(entry: BackboneEntry) -> Encoding:
    """Return the encoding of a sentence encoder, whose files supply what the entry leaves open."""
    return Encoding(
        library=entry.library,
        model=entry.model or "",
        local=bool(entry.path),
        pooling=entry.pooling or OWN_POOLING,
        prefix=entry.prefix,
        max_tokens=entry.max_tokens,
        checks=tuple(entry.checks()),
    )


def _options_that_affect_examples(options: ReadingOptions) -> ReadingOptions:
    """Reset the options that change no example, so that editing them discards no result."""
    domains_without_sizes = dict.fromkeys(options.domains)
    if options.duplicates == "allow":
        options = replace(options, duplicates="keep")
    return replace(
        options,
        folder=None,
        domains=domains_without_sizes,
        other_totals=[],
        accept=[],
        pixel_range=None,
    )


def _listing_cost(contents: DatasetSummary) -> Cost:
    n_rows = contents.examples
    table_mb = MB_PER_FLOAT32 * n_rows * (contents.survey.width or 0)
    return Cost(
        mem_mb=2000 + 3 * table_mb,
        minutes=20 + n_rows / 500,
        seconds=2 + n_rows / 1500,
        disk_mb=1e-4 * n_rows,
    )


def _join_cost(n_rows: int, width: int) -> Cost:
    features_mb = MB_PER_FLOAT32 * n_rows * width
    return Cost(mem_mb=2000 + features_mb, seconds=0.5 + features_mb / 100, disk_mb=features_mb)


def _extraction_cost(n_rows: int, width: int, seconds_per_example: float | None) -> Cost:
    """Return the cost of one domain's features. `seconds_per_example` is None without a network."""
    disk_mb = MB_PER_FLOAT32 * n_rows * width
    if seconds_per_example is not None:
        return Cost(
            mem_mb=8000,
            minutes=20 + n_rows / 20,
            gpu_minutes=20 + n_rows / 500,
            seconds=1 + seconds_per_example * n_rows,
            disk_mb=disk_mb,
        )
    return Cost(
        mem_mb=2000,
        minutes=20 + n_rows / 1000,
        seconds=0.5 + n_rows / 3000,
        disk_mb=disk_mb,
    )
