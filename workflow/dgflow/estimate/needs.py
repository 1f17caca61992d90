"""Estimate the time of each job that a run still has to do, from timings on this machine."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import torch

from dgflow.backbones.description import Encoding
from dgflow.estimate.remaining import jobs_to_do
from dgflow.estimate.timings import (
    BackboneTiming,
    measure_cpu_slowdown,
    measure_text_slowdown,
    time_backbone,
    time_heads_step,
)
from dgflow.inputs.jobs import ExtractFeatures
from dgflow.jobs.job import Job
from dgflow.networks.costs import TrainingCosts
from dgflow.networks.jobs import FineTune, TrainHeads
from dgflow.pipeline.config import Config
from dgflow.pipeline.plan import build_plan

MAX_TIMED_TRIALS = 20
# These are times on the reference core: to decode one photo, and to write an exported model.
DECODE_SECONDS = 0.004
EXPORT_SECONDS = 2


class JobEstimate(NamedTuple):
    """How long a job will take: on the GPU if `is_on_gpu`, and otherwise on one core."""

    job: Job
    seconds: float
    is_on_gpu: bool


class RunEstimator:
    """Estimates the remaining jobs of a config, timing each kind of work only once.

    A "slowdown" here is the time on this machine divided by the nominal time.
    """

    def __init__(self, config: Config, device: torch.device) -> None:
        self.device = device
        self.plan = build_plan(config)
        self._cpu_slowdown = measure_cpu_slowdown()
        self._backbone_timings: dict[tuple[str, Encoding], BackboneTiming] = {}
        self._heads_slowdowns: dict[Hashable, float] = {}

        # The cost of later jobs depends on each backbone's number of features. That is known only
        # once the backbone has run, so the plan is built again with the measured numbers.
        widths = self._measure_backbone_widths()
        if widths:
            self.plan = build_plan(config, widths)

    def estimate_jobs(self) -> list[JobEstimate]:
        """Return an estimate for each job that a run would do."""
        estimates = []
        for job in jobs_to_do(self.plan):
            is_on_gpu = self.device.type == "cuda" and job.cost.gpu_minutes is not None
            estimates.append(JobEstimate(job, self._estimate_seconds(job), is_on_gpu))
        return estimates

    def _measure_backbone_widths(self) -> dict[str, int]:
        """Return the number of features of each network for images that a remaining job uses."""
        inputs = self.plan.units[0].inputs
        backbones_in_use: set[str] = set()
        for job in jobs_to_do(self.plan):
            backbones_in_use.update(inputs.parts(job.names.backbone))
        widths = {}
        for job in self.plan.jobs.of(ExtractFeatures):
            assert isinstance(job.spec, ExtractFeatures)
            name = job.names.backbone
            runs_on_images = job.inputs["weights"] and not job.spec.encoding.reads_text
            if runs_on_images and name in backbones_in_use:
                widths[name] = self._time_backbone(name, job.spec.encoding).width
        return widths

    def _estimate_seconds(self, job: Job) -> float:
        """Scale a job's nominal time by the measurement that is most like its work."""
        spec = job.spec
        if job.on_demand:
            return self._estimate_export_seconds(job)
        if isinstance(spec, TrainHeads):
            return job.cost.seconds * self._heads_slowdown(job, spec)
        if isinstance(spec, ExtractFeatures) and spec.encoding.is_sentence_encoder:
            return job.cost.seconds * self._text_slowdown
        if isinstance(spec, ExtractFeatures | FineTune) and job.inputs.get("weights"):
            per_image = self._time_backbone(job.names.backbone, spec.encoding).seconds_per_image
            if isinstance(spec, ExtractFeatures):
                per_image = self._add_decoding(per_image)
            nominal = self.plan.units[0].inputs.seconds_per_image(job.names.backbone)
            return job.cost.seconds * per_image / nominal
        return job.cost.seconds * self._cpu_slowdown

    @cached_property
    def _text_slowdown(self) -> float:
        return measure_text_slowdown(self.device, self.plan.config.precision)

    def _estimate_export_seconds(self, job: Job) -> float:
        """Estimate a job that refits the winning candidate. Any may win, so take their mean."""
        candidate_seconds = []
        for refits in job.on_demand.values():
            candidate_seconds.append(sum(self._estimate_seconds(refit) for refit in refits))
        return self._cpu_slowdown * EXPORT_SECONDS + fmean(candidate_seconds)

    def _add_decoding(self, forward_seconds: float) -> float:
        """Return the time to decode one image and pass it through the backbone."""
        decode_seconds = self._cpu_slowdown * DECODE_SECONDS
        if self.device.type == "cpu":
            return forward_seconds + decode_seconds
        # The workers decode while the GPU computes, so the slower of the two sets the speed.
        return max(forward_seconds, decode_seconds / self.plan.config.workers)

    def _heads_slowdown(self, job: Job, spec: TrainHeads) -> float:
        """Return the slowdown of training heads, timed on the first job that is like this one."""
        inputs = self.plan.units[0].inputs
        contents = inputs.contents(job.names.dataset)
        n_features = inputs.width(job.names.dataset, job.names.backbone)
        key = (
            spec.algorithm.name,
            spec.space,
            n_features,
            spec.hidden_units,
            len(spec.trials),
            job.precision,
        )
        if key not in self._heads_slowdowns:
            timed_spec = replace(spec, trials=spec.trials[:MAX_TIMED_TRIALS])
            seconds = time_heads_step(
                timed_spec,
                domains=list(contents.sizes),
                n_features=n_features,
                n_classes=contents.classes,
                runtime=self.plan.runtime,
                device=self.device,
                precision=job.precision,
            )
            costs = TrainingCosts(contents.sizes, n_features, contents.classes)
            self._heads_slowdowns[key] = seconds / costs.seconds_per_step(timed_spec)
        return self._heads_slowdowns[key]

    def _time_backbone(self, name: str, encoding: Encoding) -> BackboneTiming:
        """Time a backbone, unless it has been timed already."""
        if (name, encoding) not in self._backbone_timings:
            self._backbone_timings[name, encoding] = time_backbone(
                encoding,
                local_path=self.plan.runtime.backbones[name].path,
                device=self.device,
                precision=self.plan.config.precision,
            )
        return self._backbone_timings[name, encoding]
