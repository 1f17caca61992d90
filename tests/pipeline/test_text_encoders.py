"""Sentence encoders in a project: from a table of texts to a model that needs no other file."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer

import dgflow
from dgflow.backbones.sentences.extractor import TextExtractor
from dgflow.core.errors import DgflowError
from dgflow.core.names import slug
from dgflow.core.store import array_names, read_arrays, write_arrays
from dgflow.data.columns import Column
from dgflow.data.preprocessing import EMBEDDING, VARIANCE_BESIDE_COLUMNS, Preprocessing
from dgflow.evaluation.temperature import to_probabilities
from dgflow.inputs.cut_texts import describe_cut_texts
from dgflow.inputs.jobs import Extraction
from dgflow.inputs.typed_features import read_texts, read_typed_features
from dgflow.jobs.index import Index
from dgflow.models.loading import load_model
from helpers import experiment, image_files, plan_of, run_here, write_files
from text_encoders import WIDTH, save_encoder

pytestmark = [
    pytest.mark.xdist_group("text_encoders"),
    pytest.mark.filterwarnings("ignore:.* truncated .* texts"),
]

MAX_WORDS = 12
BACKBONES = {
    "first": {"library": "sentence_transformers", "path": "first", "max_tokens": MAX_WORDS + 2},
    "second": {"library": "sentence_transformers", "path": "second", "prefix": "query "},
}
DATASETS = {"mixed": {"path": "mixed.csv"}, "plain": {"path": "plain.csv"}}
MIXED_MODEL = Path("results/models/compare/mixed/first/ensemble.npz")
PLAIN_MODEL = Path("results/models/alone/plain/first/ensemble.npz")


def reviews(n_rows=120):
    """A table whose label shows in its text, and less clearly in a number and a category."""
    rng = np.random.default_rng(0)
    is_good = np.arange(n_rows) % 2 == 0
    texts = []
    for good in is_good:
        words = ["good", "great", "fine"] if good else ["bad", "awful", "poor"]
        texts.append(" ".join(rng.choice([*words, "the", "was"], size=rng.integers(8, 16))))
    return pd.DataFrame(
        {
            "id": [f"row{row}" for row in range(n_rows)],
            "domain": np.repeat(["a", "b", "c"], n_rows // 3),
            "review": texts,
            "price": (100 * rng.normal(is_good)).round(1),
            "shop": np.where(rng.random(n_rows) < 0.3 + 0.4 * is_good, "web", "street"),
            "label": np.where(is_good, "up", "down"),
        }
    )


def config_with(*experiments):
    return {"datasets": DATASETS, "backbones": BACKBONES, "experiments": list(experiments)}


def stored(dataset, backbone):
    """The ids, features, columns and any texts that the jobs fitted on."""
    index = Path(f"results/indexes/features/{dataset}/{slug(backbone)}.json")
    examples = Index.read(index).read_dataset()
    return examples.id, *read_typed_features(examples), read_texts(examples)


def rows_in_order_of(ids):
    return reviews().set_index("id").loc[ids]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A project whose ensembles give every member some weight, and whose encoders are then gone."""
    folder = tmp_path_factory.mktemp("text")
    save_encoder(folder / "first")
    save_encoder(folder / "second", seed=1)
    reviews().to_csv(folder / "mixed.csv", index=False)
    reviews().drop(columns=["price", "shop"]).to_csv(folder / "plain.csv", index=False)
    settings = {"methods": ["linear", "ensemble"], "held_out": ["a"], "seeds": [0]}
    config = config_with(
        experiment("compare", ["mixed"], ["first", "first+second", "raw", "tfidf"], **settings),
        experiment("compare", ["plain"], ["first", "tfidf"], name="alone", **settings),
    )
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "dgflow.methods.ensemble_fitting.fit_weights",
            lambda outputs, *_: np.full(len(outputs), 1 / len(outputs)),
        )
        run_here(config, "candidates")
    for name in BACKBONES:
        (folder / name).rename(folder / f"moved_{name}")
    return folder


@pytest.fixture(autouse=True)
def in_project(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_stored_features_are_the_cells_and_then_the_embeddings():
    ids, features, columns, texts = stored("mixed", "first+second")
    table = rows_in_order_of(ids)
    first = SentenceTransformer("moved_first", device="cpu")
    first.max_seq_length = MAX_WORDS + 2
    second = SentenceTransformer("moved_second", device="cpu")
    reviews = table.review.tolist()
    embeddings = np.hstack([first.encode(reviews), second.encode(reviews, prompt="query ")])

    assert texts is None
    assert columns == (Column("price"), Column("shop", "category", ("street", "web")))
    np.testing.assert_allclose(features[:, 0], table.price, rtol=1e-6)
    np.testing.assert_array_equal(features[:, 1], table.shop == "web")
    np.testing.assert_allclose(features[:, 2:], np.sqrt(WIDTH) * embeddings, atol=1e-4)


@pytest.mark.parametrize(
    ("path", "dataset", "backbones"),
    [
        (MIXED_MODEL, "mixed", ["first", "first+second", "raw", "tfidf"]),
        (PLAIN_MODEL, "plain", ["first", "tfidf"]),
    ],
)
def test_an_ensemble_predicts_what_its_members_do_on_the_stored_features(path, dataset, backbones):
    probabilities = []
    for backbone, member in zip(backbones, load_model(path).predictor.members, strict=True):
        ids, features, columns, texts = stored(dataset, backbone)
        features = member.preprocessing.transform_dataset(features, columns, texts)
        scores = member.predictor.outputs(features).astype(float)
        probabilities.append(to_probabilities(scores, member.settings.temperature))
    expected = np.mean(probabilities, axis=0)

    table = rows_in_order_of(ids)
    frame = dgflow.load(path).predict_frame(table.drop(columns="label"))
    chosen = (frame.label == "up").astype(int)
    np.testing.assert_allclose(np.exp(frame.score), expected[range(len(ids)), chosen], atol=1e-4)
    assert (frame.label == table.label).mean() > 0.9


@pytest.mark.parametrize("backbone", ["first", "first+second", "raw", "tfidf"])
def test_a_single_model_predicts_what_it_does_on_the_stored_features(backbone):
    path = Path(f"results/models/compare/mixed/{slug(backbone)}/linear.npz")
    model = load_model(path)
    ids, features, columns, texts = stored("mixed", backbone)
    scores = model.predictor.outputs(
        model.preprocessing.transform_dataset(features, columns, texts)
    )
    frame = dgflow.load(path).predict_frame(rows_in_order_of(ids))
    chosen = (frame.label == "up").astype(int)
    np.testing.assert_allclose(frame.score, scores[range(len(ids)), chosen], atol=1e-3)


def test_a_model_takes_plain_strings_and_says_how_many_were_cut():
    texts = ["great good fine the great was good fine", "awful bad poor " * 10]
    with pytest.warns(UserWarning, match="first truncated 1 of 2 texts to its limit of 14 tokens"):
        assert dgflow.load(PLAIN_MODEL).predict(texts).tolist() == ["up", "down"]


def test_each_text_that_was_cut_is_counted_once_for_the_report():
    n_cut = sum(len(text.split()) > MAX_WORDS for text in reviews().review)
    assert describe_cut_texts(Path("results/features/mixed").glob("*/*.parquet")) == [
        f"In mixed, first truncated {n_cut} of 120 texts to its limit of 14 tokens.",
        "In mixed, second truncated 0 of 120 texts to its limit of 24 tokens.",
    ]


def test_a_stopped_extraction_continues_with_the_same_features(folder, tmp_path, monkeypatch):
    _, expected, _, _ = stored("mixed", "first")
    shutil.copytree("moved_first", tmp_path / "first")
    shutil.copy("mixed.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dgflow.inputs.text_features.TEXTS_PER_BLOCK", 10)
    monkeypatch.setattr("dgflow.jobs.resuming.SaveTimer.is_due", lambda timer: True)
    block_sizes = []
    encode = TextExtractor.__call__

    def stop_at_the_third_block(extractor, texts, advance):
        block_sizes.append(len(texts))
        if len(block_sizes) == 3:
            raise KeyboardInterrupt
        return encode(extractor, texts, advance)

    monkeypatch.setattr(TextExtractor, "__call__", stop_at_the_third_block)
    config = config_with(experiment("compare", ["mixed"], ["first"], methods=["linear"]))
    index = "results/indexes/features/mixed/first.json"
    with pytest.raises(KeyboardInterrupt):
        run_here(config, index)
    run_here(config, index)

    assert sum(block_sizes) == 120 + 10
    np.testing.assert_allclose(stored("mixed", "first")[1], expected, atol=1e-5)
    resumed = Path("results/features/mixed/first/a.parquet")
    assert Extraction.read(resumed) == Extraction.read(folder / resumed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header["backbone"].update(embedding_width=3), "its inputs give"),
        (lambda header, arrays: header["backbone"].update(architecture=None), "architecture"),
        (lambda header, arrays: header["backbone"].update(path="moved_first"), "path"),
        (lambda header, arrays: header["backbone"].update(text_columns=[]), "text_columns"),
        (lambda header, arrays: arrays.pop("backbone/tokenizer"), "lacks the array 'tokenizer'"),
        (lambda header, arrays: arrays.pop("member1/vocabulary"), "lacks the array 'vocabulary'"),
        (lambda header, arrays: arrays["member1/idf"].fill(-1), "'idf' holds numbers"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, change, message):
    header, arrays = read_arrays(PLAIN_MODEL, array_names(PLAIN_MODEL))
    arrays = {name: array.copy() for name, array in arrays.items()}
    change(header, arrays)
    write_arrays(tmp_path / "model.npz", header, arrays)
    with pytest.raises(DgflowError, match=message):
        dgflow.load(tmp_path / "model.npz").predict(["good"])


@pytest.mark.parametrize(
    ("study", "dataset", "backbone", "settings", "message"),
    [
        ("compare", "plain", "dinov2_small", {}, "reads images, but 'plain' holds text"),
        ("compare", "plain", "raw", {}, "holds only text"),
        ("compare", "plain", "minilm+tfidf", {}, "'tfidf' is not a sentence encoder"),
        ("compare", "plain", "minilm", {"finetune": True}, "only image backbones can be"),
        ("compare", "images", "minilm", {}, "reads text, but 'images' holds images"),
        ("compare", "numbers", "tfidf", {}, "no text column .*'numbers'"),
        ("linear", "plain", "tfidf", {}, "only the `compare` study"),
    ],
)
def test_a_backbone_that_does_not_suit_is_refused(
    tmp_path, study, dataset, backbone, settings, message
):
    write_files(tmp_path / "images", image_files())
    reviews().drop(columns="review").to_csv(tmp_path / "numbers.csv", index=False)
    paths = {
        "images": tmp_path / "images",
        "numbers": tmp_path / "numbers.csv",
        "plain": "plain.csv",
    }
    config = {
        "datasets": {dataset: {"path": str(paths[dataset])}},
        "experiments": [experiment(study, [dataset], [backbone], **settings)],
    }
    with pytest.raises(DgflowError, match=message):
        plan_of(config)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"library": "sentence_transformers"}, "needs `model`"),
        ({"library": "sentence_transformers", "model": "a/b", "image_size": 8}, "`image_size`"),
        ({"library": "timm", "model": "resnet18", "prefix": "a"}, "`prefix` does not apply"),
        ({"library": "timm", "model": "resnet18", "pooling": "max"}, "only a sentence encoder"),
    ],
)
def test_a_setting_that_a_backbone_would_ignore_is_refused(entry, message):
    with pytest.raises(DgflowError, match=message):
        plan_of({"backbones": {"own": entry}})


@pytest.mark.parametrize("columns", [(), (Column("price"),)])
def test_an_embedding_is_scaled_as_a_whole_by_its_training_rows(columns):
    rng = np.random.default_rng(0)
    features = (5 + rng.normal(size=(50, 4)) * [100, 0.1, 0.2, 1e-9]).astype(np.float32)
    is_training_row = np.arange(50) < 30
    preprocessing = Preprocessing.fit(features, is_training_row, EMBEDDING, columns)
    scaled = preprocessing.transform_dataset(features.copy(), columns)[is_training_row]

    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-4)
    variances = scaled.var(axis=0)
    np.testing.assert_allclose(variances[: len(columns)], 1, rtol=1e-4)
    original = features[is_training_row, len(columns) :].var(axis=0)
    total = VARIANCE_BESIDE_COLUMNS if columns else 4
    expected = total * original / original.sum()
    np.testing.assert_allclose(variances[len(columns) :], expected, rtol=1e-3, atol=1e-9)


@pytest.mark.filterwarnings("error::dgflow.ShiftWarning")
def test_an_ensemble_of_text_and_columns_checks_both_for_shift():
    model = dgflow.load(MIXED_MODEL)
    model.predict(reviews())
    with pytest.warns(dgflow.ShiftWarning) as caught:
        model.predict(reviews().assign(price=1e6, review=["the " * n for n in range(120)]))
    messages = " ".join(str(warning.message) for warning in caught)
    assert "the column 'price' is far outside" in messages
    assert "further from the training data" in messages
