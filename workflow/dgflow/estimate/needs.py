"""The jobs that a run would still do, and each one's time on this machine."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import torch

from dgflow.backbones.description import Encoding
from dgflow.estimate.timings import BackboneTiming, pace_of_arithmetic, time_backbone, time_heads
from dgflow.inputs.jobs import ExtractFeatures
from dgflow.jobs.job import SECONDS_AN_IMAGE, Job, Spec
from dgflow.networks.costs import TrainingCosts
from dgflow.networks.jobs import FineTune, TrainHeads
from dgflow.pipeline.config import Config
from dgflow.pipeline.plan import Plan, build_plan
from dgflow.pipeline.upgrade import freshness_of

MOST_TIMED_TRIALS = 20
# To decode a photo, which is what a GPU waits for.
SECONDS_TO_DECODE = 0.004


class Need(NamedTuple):
    job: Job
    seconds: float
    """On one core, or else on the GPU."""
    is_on_gpu: bool


def jobs_to_do(plan: Plan) -> list[Job]:
    """As Snakemake will find them: what the targets need, back to what is fresh."""
    jobs, freshness, targets = plan.jobs.of(Spec), freshness_of(plan), set(plan.targets["all"])
    wholes = {part: job for job in jobs for part in job.parts}
    wanted, found = {job for job in jobs if job.output in targets}, []
    for job in reversed(jobs):
        if job in wanted and not freshness.is_fresh(job):
            found.append(job)
            wanted.update(wholes.get(each, each) for each in job.upstream)
    return found[::-1]


class Estimator:
    def __init__(self, config: Config, device: torch.device) -> None:
        self.device, self.plan, self.pace = device, build_plan(config), pace_of_arithmetic()
        self._backbone, self._paces = cache(self._time_backbone), dict[object, float]()
        # A backbone's width is known only once it has run, and the other jobs' costs rest on it.
        in_use = {job.names.backbone for job in jobs_to_do(self.plan)}
        widths = {
            job.names.backbone: self._backbone(job.names.backbone, job.spec.encoding).width
            for job in self.plan.jobs.of(ExtractFeatures)
            if isinstance(job.spec, ExtractFeatures)
            and job.inputs["weights"]
            and job.names.backbone in in_use
        }
        self.plan = build_plan(config, widths) if widths else self.plan

    def needs(self) -> Iterable[Need]:
        for job in jobs_to_do(self.plan):
            is_on_gpu = self.device.type == "cuda" and job.cost.gpu_minutes is not None
            yield Need(job, self._seconds(job), is_on_gpu)

    def _seconds(self, job: Job) -> float:
        spec = job.spec
        if job.on_demand:
            # Which candidate wins is not known.
            each = [sum(map(self._seconds, refits)) for refits in job.on_demand.values()]
            return self.pace * 2 + sum(each) / len(each)
        if isinstance(spec, TrainHeads):
            return job.cost.seconds * self._pace_of_heads(job, spec)
        if isinstance(spec, ExtractFeatures | FineTune) and job.inputs.get("weights"):
            an_image = self._backbone(job.names.backbone, spec.encoding).seconds_an_image
            if isinstance(spec, ExtractFeatures):
                decoding = self.pace * SECONDS_TO_DECODE
                is_on_cpu, workers = self.device.type == "cpu", self.plan.config.workers
                an_image = an_image + decoding if is_on_cpu else max(an_image, decoding / workers)
            return job.cost.seconds * an_image / SECONDS_AN_IMAGE
        return job.cost.seconds * self.pace

    def _pace_of_heads(self, job: Job, spec: TrainHeads) -> float:
        """That of the first job with the same algorithm and shape."""
        inputs, (_, dataset, backbone) = self.plan.units[0].inputs, vars(job.names).values()
        contents, width = inputs.contents(dataset), inputs.width(dataset, backbone)
        like = (
            spec.algorithm.name,
            spec.space,
            width,
            spec.hidden_units,
            len(spec.trials),
            job.precision,
        )
        if like not in self._paces:
            timed = replace(spec, trials=spec.trials[:MOST_TIMED_TRIALS])
            shape, site = (width, contents.classes), self.plan.runtime
            seconds = time_heads(
                timed, list(contents.sizes), shape, site, self.device, job.precision
            )
            self._paces[like] = seconds / TrainingCosts(contents.sizes, *shape).a_step(timed)
        return self._paces[like]

    def _time_backbone(self, name: str, encoding: Encoding) -> BackboneTiming:
        local = self.plan.runtime.backbones[name].path
        return time_backbone(encoding, local, self.device, self.plan.config.precision)
