"""What `predict` and a loaded model take, and what they refuse. All data are synthetic."""

import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import dgflow
from dgflow.core.progress import progress
from dgflow.data.readers.prediction.unlabelled import Unlabelled
from dgflow.models.scorer import CHUNK_SIZE, Scorer
from helpers import (
    FIXTURES,
    blobs,
    config_for,
    encoded,
    experiment,
    image_files,
    rows_of,
    run_here,
    write_files,
)

pytestmark = [pytest.mark.xdist_group("predict"), pytest.mark.filterwarnings("error::UserWarning")]
DATA, IMAGES = blobs(), image_files(each=4, classes=("=cat", "dog"))
X = DATA["X"][:20]
FRAME = pd.DataFrame(X).add_prefix("f")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Fitted on an .npz, on a table of features, and on a list of images; by both studies."""
    with chdir(folder := write_files(tmp_path_factory.mktemp("models"), IMAGES)):
        np.savez("unnamed.npz", emb=DATA["X"], domain=DATA["domain"], label=DATA["label"])
        table = pd.DataFrame(DATA["X"]).add_prefix("f").assign(d=DATA["domain"], y=DATA["label"])
        table.assign(key=table.index).to_csv("named.csv", index=False, sep="\t", decimal=",")
        rows = [(name, *name.split("/")[:2]) for name in IMAGES]
        pd.DataFrame(rows, columns=["file", "domain", "label"]).to_csv("images.csv")
        columns = {"domain": "d", "label": "y", "id": "key"}
        datasets = {
            "unnamed": {"path": "unnamed.npz", "columns": {"features": "emb"}},
            "named": {"path": "named.csv", "columns": columns, "decimal": ","},
            "images": {"path": "images.csv", "columns": {"path": "file"}},
        }
        quick = {"datasets": datasets, "log2_c": [4], "held_out": ["a"]}
        studies = experiment("linear", **quick), experiment("compare", methods="linear", **quick)
        run_here(config_for("", *studies, datasets=datasets), "models")
    return folder / "results/models"


@pytest.fixture(autouse=True)
def here(project, models):
    write_files(project / "new", IMAGES)
    for name in ("unnamed", "named", "images"):
        shutil.copy(models / "compare" / name / "recommended.npz", f"{name}.model.npz")


def load(name, **options):
    return dgflow.load(f"{name}.model.npz", **options)


def printed(cli, model, given, *flags, status=0):
    """Return the probability of each class that the command prints, indexed by id and label."""
    output = cli("predict", f"{model}.model.npz", given, "--probabilities", *flags, status=status)
    table = pd.DataFrame(rows_of(output)).set_index(["id", "label"])
    return table.filter(regex="^p_").astype(float)


def test_the_command_and_python_agree_on_every_form_of_images(cli):
    model, names, said = load("images"), sorted(IMAGES), printed(cli, "images", "new")
    assert list(said.columns) == ["p_=cat", "p_dog"] and not cli.said
    assert said.index.tolist() == list(
        zip(names, np.char.replace(model.predict("new"), "=", "'="), strict=True)
    )
    assert cli("predict", "images.model.npz", "new").startswith("id,label,score,probability\n")

    paths = [Path("new", name) for name in names]
    images = [Image.open(path).copy() for path in paths]
    pixels = np.stack(images)
    forms = [
        "new", Path("new"), paths, np.array(list(map(str, paths))), pd.Series(paths), images,
        iter(images), [IMAGES[name] for name in names], pixels, list(pixels), pixels / 255,
        pixels.astype(np.uint16) * 257, torch.from_numpy(pixels), pixels.reshape(24, -1) / 255,
        pd.DataFrame({"file": paths}), pd.DataFrame({"path": paths}),
        pd.DataFrame({"image": images}),
    ]  # fmt: skip
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), said, rtol=1e-5)
    for one in (paths[0], images[0], pixels[0], pixels[0].ravel() / 255):
        np.testing.assert_allclose(model.predict_proba(one), said[:1], rtol=1e-5)
    assert model.classes_.tolist() == ["=cat", "dog"] and model.predict_proba([]).shape == (0, 2)


def test_a_pil_image_is_turned_upright_as_its_file_is_and_is_not_changed():
    image, exif = Image.open("new/a/dog/0.png"), Image.Exif()
    exif[274] = 6
    Path("turned.png").write_bytes(encoded(image, exif=exif))
    turned, model = Image.open("turned.png"), load("images")
    upright = model.predict_proba(image.rotate(-90))
    assert (model.predict_proba(turned) == upright).all() and turned.getexif()[274] == 6
    assert (model.predict_proba("turned.png") == upright).all()


def test_an_unreadable_file_is_named_and_the_others_are_scored(cli):
    before = printed(cli, "images", "new")
    write_files(
        Path("new"),
        {"a/bad.png": b"no image", "cut.png": IMAGES["a/dog/0.png"][:60], "x.heic": b""},
    )
    pd.testing.assert_frame_equal(printed(cli, "images", "new", status=1), before)
    assert all(
        name in cli.said for name in ("a/bad.png is unreadable", "cut.png", "x.heic", "skipped 2")
    )

    with pytest.warns(UserWarning) as warned:
        assert load("images").predict_frame("new").id.tolist() == sorted(IMAGES)
        listed = load("images").predict_frame(["gone.png", "new/a/dog/0.png"])
    assert "gone.png is unreadable: No such file" in str(warned[-1].message)
    assert listed.label.tolist() == ["", "dog"] and listed.p_dog.isna().tolist() == [True, False]
    assert "could be predicted" in cli("predict", "images.model.npz", "new/cut.png", status=2)


def test_a_bad_row_is_named_and_the_others_keep_their_numbers(cli):
    lines = FRAME.to_csv(index=False).splitlines()
    lines[2], lines[4] = lines[2] + ",7", "tall," + lines[4].partition(",")[2]
    Path("new.csv").write_text("\n".join(lines))
    assert [name for name, _ in printed(cli, "named", "new.csv", status=1).index[:3]] == [
        "1",
        "3",
        "5",
    ]
    assert (
        "row 3 has 7 cells" in cli.said and "row 5, column 'f0': 'tall' is not a number" in cli.said
    )


@pytest.mark.parametrize(
    "options",
    [
        {"header": False, "index": False},
        {"header": False, "index": False, "sep": ";", "decimal": ","},
        {"header": False, "index": False, "sep": "\t", "encoding": "utf-16"},
        {"header": list(map(str, range(6))), "index": False},
        {},
    ],
)
def test_numbered_columns_for_a_model_without_names_lose_no_row(cli, options):
    FRAME.to_csv("new.csv", **options)
    expected = load("unnamed").predict_proba(X)
    np.testing.assert_allclose(printed(cli, "unnamed", "new.csv"), expected, atol=1e-5)
    assert ("no header" in cli.said) == (options.get("header") is False)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("named", {"header": False, "index": False}),
        ("named", {"header": list("pqrstu")}),
        ("named", {"header": ["f0", "f1", "renamed", "f3", "f4", "f5"]}),
        ("unnamed", {"header": list("pqrstu")}),
        ("unnamed", {"header": ["f5", "f4", "f3", "f2", "f1", "f0"]}),
    ],
)
def test_columns_that_cannot_be_matched_by_name_are_taken_only_if_accepted(cli, model, options):
    FRAME.to_csv("new.csv", sep="\t", decimal=",", **options)
    assert "`--accept column_order`" in cli("predict", f"{model}.model.npz", "new.csv", status=2)
    accepted = printed(cli, model, "new.csv", "--accept", "column_order")
    np.testing.assert_allclose(accepted, load(model).predict_proba(FRAME), atol=1e-5)


def test_an_accepted_order_never_overrides_the_names():
    model = load("named", accept=["column_order"])
    reversed_frame = FRAME.iloc[:, ::-1]
    assert (model.predict_proba(reversed_frame) == model.predict_proba(FRAME)).all()
    with pytest.raises(dgflow.DgflowError, match=r"lacks the feature columns f2\.$"):
        model.predict(reversed_frame.rename(columns={"f2": "renamed"}))
    with pytest.raises(dgflow.DgflowError, match="Did you mean 'column_order'"):
        load("named", accept=["order"])


def test_a_row_that_equals_a_header_of_numbers_is_not_lost(cli):
    Path("new.csv").write_text("0,1,2,3,4,5\n0,1,2,3,4,5\n1,1,1,1,1,1\n")
    assert len(printed(cli, "unnamed", "new.csv")) == 2


@pytest.mark.parametrize(
    ("model", "table", "options", "said"),
    [
        ("unnamed", FRAME.iloc[:, ::-1], {}, "numbered out of order (f5, f4"),
        ("unnamed", pd.DataFrame(X).iloc[:, ::-1], {"index": False}, "numbered out of order (5, 4"),
        ("unnamed", FRAME.iloc[:, 1:], {"index": False}, "takes 6 features, but new.csv has 5"),
        ("unnamed", FRAME.iloc[:, 1:], {}, "row 2 has 6 cells of data, but the lines above it"),
        ("unnamed", FRAME, {"header": False}, "takes 6 features, but new.csv has 7"),
        ("named", FRAME, {"header": False, "index": False}, "has no header to name its columns"),
        ("named", pd.DataFrame({"path": ["a.png"]}), {}, "lacks the feature columns f0"),
        ("images", pd.DataFrame({"photo": ["a.png"]}), {}, "no column 'file' that lists images"),
    ],
)
def test_a_table_that_cannot_be_matched_is_refused(cli, model, table, options, said):
    table.to_csv("new.csv", **options)
    assert said in cli("predict", f"{model}.model.npz", "new.csv", status=2)


def test_python_matches_a_frame_or_its_row_by_name():
    model = load("named")
    expected = model.predict_proba(FRAME)
    shuffled = FRAME.iloc[:, ::-1].assign(path="x", age=3, features="other")
    assert (model.predict_proba(shuffled) == expected).all()
    np.testing.assert_allclose(model.predict_proba(shuffled.iloc[3]), expected[3:4])


def test_unnamed_features_need_an_accepted_order_if_the_model_knows_names():
    expected = load("named").predict_proba(FRAME)
    np.savez("new.npz", X=X)
    for form in (X, X.tolist(), pd.DataFrame({"features": list(X)}), pd.DataFrame(X), "new.npz"):
        np.testing.assert_allclose(load("unnamed").predict_proba(form), expected, atol=1e-4)
        with pytest.raises(dgflow.DgflowError, match=r"f0, f1.*accept=\['column_order'\]"):
            load("named").predict(form)
        assert (load("named", accept=["column_order"]).predict_proba(form) == expected).all()


@pytest.mark.parametrize("model", ["linear/{}/raw.npz", "compare/{}/recommended.npz"])
@pytest.mark.parametrize("dataset", ["named", "unnamed"])
def test_whole_number_labels_can_be_compared_with_the_predictions(models, model, dataset):
    y_pred = dgflow.load(models / model.format(dataset)).predict(FRAME)
    assert y_pred.dtype.kind == "i"
    assert (y_pred == DATA["label"][:20]).mean() > 0.6


def test_a_frame_of_predictions_has_the_index_of_its_inputs():
    model = load("named")
    shuffled = FRAME.sample(frac=1, random_state=0)
    shuffled["guess"] = model.predict_frame(shuffled)["label"]
    assert shuffled.sort_index()["guess"].tolist() == model.predict(FRAME).tolist()

    repeated = FRAME.set_axis(pd.MultiIndex.from_product([["x", "x"], range(10)]))
    assert model.predict_frame(repeated).index.equals(repeated.index)
    paths = pd.Series(["new/a/dog/0.png", "new/b/dog/1.png"], index=["p", "q"])
    assert load("images").predict_frame(paths).index.tolist() == ["p", "q"]


def test_a_missing_value_is_filled_in_only_by_a_model_of_named_columns():
    frame = FRAME[:2].astype("Float64").assign(key=pd.array(["p", None], dtype="string"))
    frame.iloc[1, 0] = pd.NA
    filled = FRAME[:2].copy()
    filled.iloc[1, 0] = np.median(DATA["X"][:, 0])
    model = load("named")
    np.testing.assert_allclose(model.predict_proba(frame), model.predict_proba(filled), rtol=1e-5)
    with pytest.warns(UserWarning, match="example 2 has a missing value in feature 1"):
        probabilities = load("unnamed").predict_proba(np.ma.masked_equal(X[:2], X[1, 0]))
    assert np.isnan(probabilities[:, 0]).tolist() == [False, True]


def test_a_tiff_with_several_pages_is_labelled_only_if_accepted(cli):
    first, second = (Image.open(f"new/a/dog/{number}.png") for number in (0, 1))
    first.save("new/stack.tif", save_all=True, append_images=[second])
    assert len(printed(cli, "images", "new", status=1)) == len(IMAGES)
    assert "stack.tif has several pages" in cli.said and "--accept extra_pages" in cli.said
    accepted = printed(cli, "images", "new/stack.tif", "--accept", "extra_pages")
    np.testing.assert_allclose(accepted, load("images").predict_proba(first), rtol=1e-5)


def test_12_bit_pixels_are_labelled_by_a_model_of_the_full_range_only_if_accepted():
    colour = np.asarray(Image.open("new/a/dog/0.png")).astype(np.uint16) * 16
    Image.fromarray(colour[:, :, 0]).save("dark.png")
    for form in ("dark.png", [colour[:, :, 0]], colour):
        with pytest.raises(dgflow.DgflowError, match=r"nearly black.*--accept dark_images"):
            load("images").predict(form)
    with pytest.warns(dgflow.ShiftWarning, match="unlike anything in training"):
        accepted = load("images", accept=["dark_images"]).predict_proba(colour)
        expected = load("images").predict_proba(np.rint(colour / 257).astype("u1"))
    assert (accepted == expected).all()


@pytest.mark.parametrize("text", ["", "\n"])
def test_an_empty_jsonl_file_is_called_empty(cli, text):
    Path("new.jsonl").write_text(text)
    assert "new.jsonl holds no examples" in cli("predict", "named.model.npz", "new.jsonl", status=2)


def test_an_array_of_no_axes_may_hold_a_path():
    path = "new/a/dog/0.png"
    assert (
        load("images").predict_proba(np.array(path)) == load("images").predict_proba(path)
    ).all()


@pytest.mark.parametrize(
    ("model", "given", "said"),
    [
        ("unnamed", X[:, :5], "takes 6 features, but the input has 5"),
        ("unnamed", "new", "the input is images"),
        ("unnamed", np.full((2, 6), np.nan), "example 1 has a missing value"),
        ("unnamed", [None], "example 1 is not a path"),
        ("images", np.full((2, 192), 200), "divide them by 255"),
        ("images", np.zeros((2, 3, 8, 8)), "height, width, channels"),
        ("images", np.full((2, 8, 8, 3), -1.5), "must be from 0 to 1"),
        ("images", "nowhere", "does not exist"),
    ],
)
def test_python_refuses_what_it_would_misread(model, given, said):
    with pytest.raises(dgflow.DgflowError, match=said):
        load(model).predict(given)


def test_a_fine_tuned_model_refuses_features():
    with pytest.raises(dgflow.DgflowError, match="takes only images"):
        dgflow.load(FIXTURES / "models/Focal+finetune.npz").predict(X)


@pytest.mark.parametrize("model", ["linear/{}/raw.npz", "compare/{}/recommended.npz"])
def test_the_datasets_columns_are_known_to_its_models(cli, models, model):
    def ids(dataset, given):
        said = cli("predict", models / model.format(dataset), given, "--probabilities")
        return [row["id"] for row in rows_of(said)]

    pd.DataFrame({"file": ["a/dog/1.png"], "age": [3]}).to_csv("new/list.csv", index=False)
    assert ids("images", "new/list.csv") == ["a/dog/1.png"]
    # Numbers such as 1,234 can be read only by the dataset's `decimal`.
    table = (FRAME[:2].abs() + 1).assign(key=["p", "q"])
    table.to_csv("new.csv", sep="\t", decimal=",", float_format="%.3f")
    assert ids("named", "new.csv") == ["p", "q"]
    for name in ("emb", "X"):
        np.savez("new.npz", **{name: X[:2]})
        assert ids("unnamed", "new.npz") == ["1", "2"]


def test_scores_come_before_the_rest_is_read():
    numbers = iter(range(10**12))
    endless = (Unlabelled(str(number), X[0]) for number in numbers)
    next(Scorer(Path("unnamed.model.npz"), None, str).score(endless))
    assert next(numbers) == CHUNK_SIZE


def test_progress_comes_soon_and_then_less_often(capsys):
    now = [0.0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tqdm.std.time", lambda: now[0])
        with progress("Labelling", 100, "examples", after=1) as bar:
            for now[0] in range(1, 101):
                bar.update()
    shown = [line.split()[1] for line in capsys.readouterr().err.splitlines()]
    assert shown[:3] == ["1/100", "3/100", "7/100"] and len(shown) < 9
