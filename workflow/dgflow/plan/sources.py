"""Plans the jobs that turn datasets and backbones into features."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dgflow.config.load import config_error
from dgflow.config.root import Config
from dgflow.core.names import natural_order, slug
from dgflow.data.readers.mnist import SIDE
from dgflow.data.survey import Survey
from dgflow.plan import paths
from dgflow.plan.jobs import Cost, Job, Jobs
from dgflow.plan.surveys import digest_of, survey_of

# Only for estimates of memory and time, where the truth is not known before the jobs run.
GUESSED_DOMAIN_SIZE = 10_000
GUESSED_WIDTH = 2048


@dataclass(frozen=True)
class Contents:
    """What is known of a dataset before any job has run."""

    sizes: dict[str, int]
    classes: int
    survey: Survey


class Sources:
    """Adds each download, manifest and extraction the first time that it is asked for."""

    def __init__(self, config: Config, jobs: Jobs) -> None:
        self.config, self.jobs = config, jobs
        self._contents: dict[str, Contents] = {}

    def contents(self, name: str) -> Contents:
        if name not in self._contents:
            dataset = self.config.datasets[name]
            if dataset.path:
                survey = survey_of(name, dataset, Path(dataset.path).expanduser())
                sizes = {domain: summary.size for domain, summary in survey.domains.items()}
            else:
                digits = dataset.format in ("mnist", "mlxtend")
                survey = Survey(image_sizes=[[SIDE, SIDE]] if digits else [], grey=digits)
                domains = sorted(dataset.domains, key=natural_order)
                sizes = {
                    domain: dataset.domains[domain] or GUESSED_DOMAIN_SIZE for domain in domains
                }
            self._contents[name] = Contents(
                sizes, len(survey.classes) or dataset.classes or 10, survey
            )
        return self._contents[name]

    def width(self, dataset: str, backbone: str) -> int:
        if self.config.backbones[backbone].library != "raw":
            return GUESSED_WIDTH
        width, height, channels = self._raw_shape(dataset, backbone)
        return self.contents(dataset).survey.width or width * height * channels

    def manifests(self, dataset: str) -> list[Job]:
        return [self._manifest(dataset, domain) for domain in self.contents(dataset).sizes]

    def features(self, dataset: str, backbone: str) -> list[Job]:
        return [
            self._features(dataset, backbone, domain) for domain in self.contents(dataset).sizes
        ]

    def backbone_settings(self, dataset: str, name: str) -> dict[str, Any]:
        backbone = self.config.backbones[name]
        if backbone.library != "raw":
            return backbone.model_dump(exclude={"path"}) | {"local": bool(backbone.path)}
        ready = self.contents(dataset).survey.width
        return {"library": "raw", "shape": None if ready else self._raw_shape(dataset, name)}

    def weights(self, name: str) -> list[Job]:
        """The job that fetches the backbone's weights, if it has any."""
        backbone, output = self.config.backbones[name], paths.WEIGHTS.format(backbone=slug(name))
        if backbone.library == "raw":
            return []
        if output not in self.jobs:
            path = Path(backbone.path).expanduser() if backbone.path else None
            if path and not path.exists():
                raise config_error(f"backbones.{name}.path", f"{path} does not exist.")
            origin = backbone.model_dump(include={"library", "model", "weights", "revision"})
            settings = {"backbone": name, "origin": origin, "sha256": path and digest_of(path)}
            self.jobs.add("fetch_weights", output, settings, cost=Cost(minutes=60))
        return [self.jobs[output]]

    def _raw_shape(self, dataset: str, backbone: str) -> list[int]:
        survey, side = self.contents(dataset).survey, self.config.backbones[backbone].image_size
        keep = len(survey.image_sizes) == 1 and max(survey.image_sizes[0]) <= side
        return [*(survey.image_sizes[0] if keep else (side, side)), 1 if survey.grey else 3]

    def _download(self, name: str) -> list[Job]:
        dataset, output = self.config.datasets[name], paths.DOWNLOAD.format(dataset=slug(name))
        if dataset.path or not dataset.sources:
            return []
        if output not in self.jobs:
            settings = dataset.model_dump(include={"sources", "classes"})
            settings |= {"dataset": name, "reading": dataset.reading()}
            self.jobs.add("download_dataset", output, settings, cost=Cost(minutes=720))
        return [self.jobs[output]]

    def _manifest(self, name: str, domain: str) -> Job:
        output = paths.MANIFEST.format(dataset=slug(name), domain=slug(domain))
        if output not in self.jobs:
            dataset, contents = self.config.datasets[name], self.contents(name)
            summary = contents.survey.domains.get(domain)
            settings = {
                "dataset": name,
                "domain": domain,
                "reading": dataset.reading(),
                "bad_images": dataset.bad_images,
                "fingerprint": f"{summary.fingerprint:x}" if summary else None,
                "feature_names": contents.survey.feature_names,
            }
            rows = sum(contents.sizes.values())
            cost = Cost(2000 + 12e-6 * rows * (contents.survey.width or 0), 20 + rows / 1000)
            self.jobs.add("list_domain", output, settings, self._download(name), cost=cost)
        return self.jobs[output]

    def _features(self, dataset: str, backbone: str, domain: str) -> Job:
        names = {"dataset": dataset, "backbone": backbone, "domain": domain}
        output = paths.FEATURES.format(**{role: slug(name) for role, name in names.items()})
        if output not in self.jobs:
            rows, weights = self.contents(dataset).sizes[domain], self.weights(backbone)
            self.jobs.add(
                "extract_features",
                output,
                names | {"network": self.backbone_settings(dataset, backbone)},
                [self._manifest(dataset, domain), *weights],
                cost=Cost(8000, 20 + rows / 20, 20 + rows / 500)
                if weights
                else Cost(2000, 20 + rows / 1000),
            )
        return self.jobs[output]
