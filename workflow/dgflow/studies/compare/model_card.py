"""Describes each comparison's exported model, for the report and the terminal."""

from collections.abc import Iterator
from pathlib import Path

from dgflow.core.names import format_count, join_names, slug
from dgflow.data.table_encoding import TableEncoding
from dgflow.evaluation.metrics import METRICS
from dgflow.evaluation.selection import Choice
from dgflow.inputs.examples import image_folder
from dgflow.jobs.runtime import RuntimeConfig
from dgflow.methods.registry import method_kind
from dgflow.models.record import SavedModel
from dgflow.studies.compare.jobs import ExportRecommended
from dgflow.studies.compare.leaderboard import Leaderboard
from dgflow.studies.compare.left_out import LeftOutPredictions
from dgflow.studies.compare.mistakes import worst_mistakes
from dgflow.studies.compare.results import CompareResults
from dgflow.studies.shared.recommendation import ModelCard
from dgflow.studies.shared.results import ReportData

NOT_MADE_YET = "It will be saved once every run has finished, and the choice may change by then."
PREPROCESSING_WORDS = {"none": "", "standard": ", standardised", "l2": ", scaled to length 1"}


def model_cards(results: ReportData[CompareResults], runtime: RuntimeConfig) -> Iterator[ModelCard]:
    """Yield the description of each comparison's recommended model."""
    for leaderboard in Leaderboard.of(results):
        dataset = leaderboard.dataset
        path = ExportRecommended.OUTPUTS[0].format(
            experiment=slug(leaderboard.experiment), dataset=slug(dataset)
        )
        if results.partial:
            sentences = [f"The model is {leaderboard.name(leaderboard.recommended)}.", NOT_MADE_YET]
            example_input = "new_examples"
        else:
            model = SavedModel.read(Path(path))
            sentences = _describe_model(model, leaderboard)
            example_input = _example_input(model)
        left_out = LeftOutPredictions(leaderboard)
        mistakes = worst_mistakes(
            left_out,
            manifests=results.manifests[dataset],
            folder=image_folder(runtime, dataset),
            pixel_range=runtime.datasets[dataset].reading.pixel_range,
        )
        yield ModelCard(
            dataset=dataset,
            title=leaderboard.title,
            path=path,
            sentences=sentences,
            expectation=str(leaderboard.expectation),
            example_input=example_input,
            mistakes=mistakes,
            interval=str(left_out.interval) if leaderboard.metric.task == "regression" else "",
        )


def _describe_model(model: SavedModel, leaderboard: Leaderboard) -> list[str]:
    """Return sentences on what the model is, how it was chosen, and how large it is."""
    choice = model.choice
    assert choice is not None
    method = method_kind(model.method_kind)
    backbone_name = join_names([leaderboard.display_name(name) for name in model.backbone_names])
    description = method.description_for(model.task).format(
        method=leaderboard.display_name(model.method),
        backbone=backbone_name,
        inputs=_describe_inputs(model, backbone_name),
    )
    n_domains = len(choice.domains)
    overview = [f"The model is {description}."]
    if parts := method.describe_parts(choice):
        overview.append(parts)
    overview.append(f"It was refitted on all {n_domains} domains.")
    sentences = [" ".join(overview)]

    if model.table_encoding.medians:
        sentences.append(_describe_encoding(model.table_encoding))
    if subject := method.describe_choice(choice):
        examples = _describe_validation(choice, leaderboard)
        sentences.append(f"{subject} had the best {METRICS[choice.metric].title} on {examples}.")
    if model.class_offsets:
        sentences.append(
            "Its decision rule adds an offset to each class's score, so the predicted label is "
            "not always the class with the highest probability."
        )
    if choice.flags:
        flags = join_names(choice.flags).replace("_", " ")
        sentences.append(f"Its training was flagged as: {flags}.")

    if model.calibration:
        held_out = format_count(len(model.calibration.domains), "held-out domain")
        sentences.append(f"Its probabilities are calibrated on the method's tests on {held_out}.")
    if model.accuracy_estimator:
        sentences.append(str(model.accuracy_estimator))
    megabytes = max(model.path.stat().st_size / 1e6, 0.1)
    sentences.append(f"The file takes {megabytes:,.1f} MB, and is all that you need to predict.")
    return sentences


def _describe_inputs(model: SavedModel, backbone_name: str) -> str:
    if any(backbone.weights for backbone in model.backbones):
        inputs = f"the frozen features of {backbone_name}"
    elif model.text_columns:
        inputs = "the tf-idf weights of words and pairs of words"
    elif model.backbone.network.shape:
        inputs = "the pixels"
    else:
        inputs = "the table's features"
    if model.text_columns and model.feature_names:
        inputs += " and the other columns"
    return inputs + PREPROCESSING_WORDS[model.normalise]


def _describe_encoding(encoding: TableEncoding) -> str:
    """Return a sentence on what the model does with a table's raw cells."""
    if encoding.keeps_cells:
        return "It takes raw rows, which may have missing values and new categories."
    types = [column.type for column in encoding.columns]
    steps = ["fills in a missing number with the training median"]
    if n_categorical := types.count("category"):
        columns = "column" if n_categorical == 1 else "columns"
        steps.append(
            f"one-hot encodes {n_categorical} categorical {columns} (pooling rare and new values)"
        )
    if "date" in types:
        steps.append("uses only the month, weekday and hour of a date")
    return f"It takes raw rows: it {join_names(steps)}."


def _describe_validation(choice: Choice, leaderboard: Leaderboard) -> str:
    if choice.rule == "training_domain":
        return f"the {leaderboard.settings.test_fraction:.0%} of each domain that was held back"
    if choice.rule == "later_domains":
        return "the latest domains, each predicted by a model of the earlier ones"
    if choice.rule == "latest_domain":
        return "the latest domain, predicted by a model of the earlier ones"
    return "domains that were left out in turn"


def _example_input(model: SavedModel) -> str:
    """Return a name for new data of the kind that the model takes."""
    if model.takes_images:
        return "new_images"
    return "new.csv" if model.feature_names or model.text_columns else "new.npz"
