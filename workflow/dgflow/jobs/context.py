"""What a running job is given, and how it stores its result."""

import platform
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from dgflow.core.digest import file_digest
from dgflow.core.store import FORMAT_VERSION, Arrays, Json, write_arrays, write_json
from dgflow.core.typed_json import decode, encode
from dgflow.jobs.job import Names, Spec, full_key, header_file
from dgflow.jobs.record import Provenance, Record
from dgflow.jobs.runtime import RuntimeConfig

LIBRARIES = (
    "dgflow", "numpy", "scipy", "sklearn", "pyarrow", "PIL", "torch", "torchvision", "timm",
    "transformers",
)  # fmt: skip


@dataclass(frozen=True)
class JobRequest:
    """A job as it travels from the plan to its own process."""

    job: str
    """The class of its spec."""
    spec: Any
    names: Names
    planned_key: str
    outputs: list[Path]
    inputs: dict[str, list[Path]]
    resolvers: list[Path]
    parts: list["JobRequest"]
    on_demand: dict[str, list["JobRequest"]]
    earlier_key: str | None = None
    """The key of a file of format version 1 that it may keep or go on from."""
    precision: str = "auto"
    modules: tuple[str, ...] = ()
    """Those that are worth importing once for many jobs."""


@dataclass(frozen=True)
class JobContext:
    request: JobRequest
    runtime: RuntimeConfig
    threads: int
    started: float = field(default_factory=time.monotonic)

    def run(self) -> None:
        spec = self.spec
        # First, so that a table is never seen beside the header of an earlier one.
        if (aside := header_file(str(self.output))) != self.output:
            write_json(aside, self.header(Record()))
        resolve_name(spec.RUN)(spec, self)

    def demand(self, name: str) -> list[Path]:
        """Does those of the jobs `on_demand` that are not done, and gives all their outputs."""
        from filelock import FileLock

        for order in self.request.on_demand[name]:
            (output := order.outputs[0]).parent.mkdir(parents=True, exist_ok=True)
            # Another job may want the same at the same time.
            with FileLock(output.with_name(f".{output.name}.lock")):
                if not (context := JobContext(order, self.runtime, self.threads))._is_done():
                    context.run()
        return [order.outputs[0] for order in self.request.on_demand[name]]

    def _is_done(self) -> bool:
        """With the very same inputs, or `--forceall` would pass it over."""
        if not self.output.exists():
            return False
        made = Provenance.read(self.output)
        is_as_asked = made.has_precision(self.request.precision) and made.key == self.key(
            made.precision
        )
        return is_as_asked and made.inputs == self._input_digests()

    def _input_digests(self) -> dict[str, str]:
        inputs = [path for paths in self.request.inputs.values() for path in paths]
        inputs += [part.outputs[0] for part in self.request.parts]
        return {path.as_posix(): file_digest(path) for path in inputs}

    @property
    def spec(self) -> Spec:
        return decode(resolve_name(self.request.job), self.request.spec)

    @property
    def names(self) -> Names:
        return self.request.names

    @property
    def output(self) -> Path:
        return self.request.outputs[0]

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 2)

    def inputs(self, name: str) -> list[Path]:
        return self.request.inputs.get(name, [])

    def input(self, name: str) -> Path:
        return self.request.inputs[name][0]

    def key(self, precision: str | None = None) -> str:
        identities = (Provenance.read(path).identity for path in self.request.resolvers)
        return full_key(self.request.planned_key, identities, precision)

    def header(self, record: Record, precision: str | None = None) -> Json:
        loaded = {name: sys.modules[name] for name in LIBRARIES if name in sys.modules}
        versions = {name: str(module.__version__) for name, module in loaded.items()}
        spec, fields, inputs = self.spec, encode(record), self._input_digests()
        del fields["path"]
        before = {path: Provenance.read(header_file(path)) for path in inputs}
        if spec.DERIVED:
            fields["made_from"] = {path: header.substance for path, header in before.items()}
        own = [precision] if spec.KIND == "features" else []
        if "bfloat16" in (*own, *(header.feature_precision for header in before.values())):
            fields["feature_precision"] = "bfloat16"
        return fields | {
            "format_version": FORMAT_VERSION,
            "kind": spec.KIND,
            "revision": spec.REVISION,
            "key": self.key(precision),
            "precision": precision,
            "settings": encode(self.names, sparse=True) | self.request.spec,
            "inputs": inputs,
            "versions": {"python": platform.python_version(), **versions},
            "seconds": self.seconds,
            "threads": self.threads,
        }

    def write(
        self, record: Record, arrays: Arrays | None = None, precision: str | None = None
    ) -> None:
        if arrays is None:
            write_json(self.output, self.header(record, precision))
        else:
            write_arrays(self.output, self.header(record, precision), arrays)
