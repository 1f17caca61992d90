"""Describes each comparison's model, for the report and the terminal."""

from collections.abc import Iterator
from pathlib import Path

from dgflow.core.names import listed, slug
from dgflow.inputs.examples import image_folder
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.models.record import SavedModel
from dgflow.studies.compare.jobs import ExportRecommended
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOut
from dgflow.studies.compare.mistakes import confident_mistakes
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.results import ModelCard, ReportData

NOT_YET = "It is not made until every run has finished, and the choice may change by then."


def handovers_of(results: ReportData[CompareResults], site: RuntimeConfig) -> Iterator[ModelCard]:
    for standings in Leaderboard.of(results):
        dataset = standings.dataset
        names = {"experiment": slug(standings.experiment), "dataset": slug(dataset)}
        path, folder = ExportRecommended.OUTPUTS[0].format(**names), image_folder(site, dataset)
        sentences = [f"The model is {standings.name(standings.recommended)}.", NOT_YET]
        example = "new_examples"
        if not results.partial:
            model = SavedModel.read(Path(path))
            sentences, example = list(_described(model, standings)), _example_input(model)
        manifests, levels = results.manifests[dataset], site.datasets[dataset].reading.pixel_range
        mistakes = confident_mistakes(LeftOut(standings), manifests, folder, levels)
        expected = str(standings.expectation)
        yield ModelCard(dataset, standings.title, path, sentences, expected, example, mistakes)


def _described(model: SavedModel, standings: Leaderboard) -> Iterator[str]:
    choice, calibration, backbone = model.choice, model.calibration, model.backbone
    assert choice and calibration
    name, method = standings.shown(backbone.name), standings.shown(model.method)
    inputs = "the pixels" if backbone.network.shape else "the table's features"
    inputs = f"the frozen features of {name}" if backbone.weights else inputs
    inputs += {"standard": ", standardised", "l2": ", scaled to length 1"}.get(model.normalise, "")
    what = f"a two-layer network, trained by {method} on {inputs}"
    what = f"{name}, fine-tuned by {method}" if backbone.finetuned else what
    what = what if model.log2_c is None else f"a linear SVC on {inputs}"
    yield f"The model is {what}. It was refitted on all {len(choice.domains)} domains."
    if model.log2_c is None:
        drawn = ", ".join(f"{name} {value:.3g}" for name, value in choice.hyperparameters.items())
        yield (
            f"Of {choice.tried} trial{'s' * (choice.tried > 1)}, trial {choice.trial} at step "
            f"{choice.step} ({drawn}) had the best {standings.metric_name} on the "
            f"{standings.settings.test_fraction:.0%} of each domain that was held back."
        )
    else:
        yield (
            f"Of {choice.tried} value{'s' * (choice.tried > 1)}, log₂ C = {model.log2_c} had the "
            f"best {standings.metric_name} on domains that were left out in turn."
        )
    if choice.flags:
        yield f"It is flagged: {listed(choice.flags).replace('_', ' ')}."
    count = len(calibration.domains)
    yield f"Its probabilities are calibrated on {count} left-out domain{'s' * (count > 1)}."
    yield f"The file takes {max(model.path.stat().st_size / 1e6, 0.1):,.1f} MB, and needs no other."


def _example_input(model: SavedModel) -> str:
    if model.backbone.weights or model.backbone.network.shape:
        return "new_images"
    return "new.csv" if model.feature_names else "new.npz"
