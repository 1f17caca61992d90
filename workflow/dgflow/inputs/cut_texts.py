"""Says how many texts were too long for a sentence encoder, from the headers of their features."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dgflow.inputs.jobs import Extraction, FeatureFile


def describe_cut_texts(feature_files: Iterable[Path]) -> list[str]:
    """Return a sentence for each dataset and sentence encoder among these files of features."""
    # An encoder may be in use both alone and joined, and each of its domains must count once.
    by_unit: dict[tuple[str, str], dict[str, Extraction]] = defaultdict(dict)
    domain_sizes = {}
    for file in feature_files:
        header = FeatureFile.read(file)
        if header.embedding_width:
            *_, dataset, backbone, domain = file.parts
            domain_sizes[dataset, domain] = header.rows
            for name, extraction in (header.parts or {backbone: Extraction.read(file)}).items():
                by_unit[dataset, name][domain] = extraction

    sentences = []
    for (dataset, backbone), by_domain in sorted(by_unit.items()):
        extractions = list(by_domain.values())
        n_texts = sum(domain_sizes[dataset, domain] for domain in by_domain)
        n_cut = sum(extraction.n_cut_texts for extraction in extractions)
        sentences.append(
            f"In {dataset}, {backbone} truncated {n_cut:,} of {n_texts:,} texts to its limit of "
            f"{extractions[0].max_tokens:,} tokens."
        )
    return sentences
