"""Fetches a backbone's weights, and passes one domain's examples through it."""

from collections.abc import Iterator

import pyarrow as pa

from dgflow.backbones.encoder import encoder
from dgflow.backbones.weights import fetch_weights
from dgflow.core.parquet import read_chunks, to_column, write_parquet
from dgflow.core.progress import progress
from dgflow.data.manifest import IDENTITY_COLUMNS, image_bytes
from dgflow.inputs.examples import image_folder
from dgflow.inputs.jobs import ExtractFeatures, Extraction, FetchedWeights, FetchWeights, Manifest
from dgflow.jobs.context import JobContext


def fetch(spec: FetchWeights, context: JobContext) -> None:
    weights = fetch_weights(spec.origin, context.runtime.backbones[context.names.backbone].path)
    context.write(FetchedWeights(weights, identity=weights.sha256, knows_families=True))


def extract(spec: ExtractFeatures, context: JobContext) -> None:
    manifest, names = Manifest.read(context.input("manifest")), context.names
    weights, device, precision = None, "cpu", "float32"
    if context.inputs("weights"):
        from dgflow.inputs.precision import shared_precision
        from dgflow.jobs.device import choose_kernels, claim_device, precision_on

        weights = FetchedWeights.read(context.input("weights")).weights
        claimed = claim_device(context.runtime.device)
        choose_kernels(claimed, context.runtime.deterministic)
        suited = precision_on(claimed, "auto")
        precision = shared_precision(context.output.parent, context.request.precision, suited)
        device = claimed.type
    site, folder = (
        context.runtime.backbones[names.backbone],
        image_folder(context.runtime, names.dataset),
    )
    encode = encoder(
        spec.encoding, weights, site.path, device, context.threads, site.batch_size, precision
    )

    def chunks() -> Iterator[pa.Table]:
        what = f"Extracting {names.dataset}/{manifest.settings.domain} with {names.backbone}"
        with progress(what, manifest.rows, "images") as bar:
            for chunk in read_chunks(manifest.path):
                if "features" not in chunk.column_names:
                    x = encode(chunk.to_pylist(), lambda row: image_bytes(row, folder), bar.update)
                    chunk = chunk.select(IDENTITY_COLUMNS).append_column("features", to_column(x))
                yield chunk

    record = Extraction(spec, weights, device, manifest.settings.feature_names)
    header = context.header(record, precision)
    write_parquet(context.output, header, chunks(), lambda: {"seconds": context.seconds})
