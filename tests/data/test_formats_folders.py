"""Folders of sparse matrices and of tables are read as such, whatever else they hold."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from dgflow.core.errors import DgflowError
from dgflow.data.readers.tables.arrays import load_unlabelled_arrays
from helpers import contents, refusal

# The north lacks the last feature, and the south lacks the first.
FEATURES = {"north": [[1, 2, 0], [0.5, 0, 0]], "south": [[0, 0, 3], [0, 4, 0]]}
LABELS = [0, 1]
EXPECTED = sorted(
    (domain, str(label), np.float32(row).tobytes())
    for domain, rows in FEATURES.items()
    for label, row in zip(LABELS, rows, strict=True)
)


def save_with_label_file(path, matrix):
    sparse.save_npz(path, matrix)
    np.save(f"{path}_labels.npy", LABELS)


def save_parts(path, matrix):
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    np.savez(path, label=LABELS, **parts)


WRITERS = {
    "svmlight from 0": lambda path, x: dump_svmlight_file(x, LABELS, f"{path}.svm"),
    "svmlight from 1": lambda path, x: dump_svmlight_file(
        x, LABELS, f"{path}.libsvm", zero_based=False
    ),
    "save_npz": save_with_label_file,
    "save_npz of coordinates": lambda path, x: save_with_label_file(path, x.tocoo()),
    "parts": save_parts,
    "mat": lambda path, x: savemat(f"{path}.mat", {"fts": x, "labels": LABELS}),
    "mat by columns": lambda path, x: savemat(
        f"{path}.mat", {"X": x.T, "label": sparse.csc_matrix([LABELS])}
    ),
}


@pytest.mark.parametrize("form", WRITERS)
def test_sparse_matrices_read_like_dense_ones(tmp_path, form):
    for domain, rows in FEATURES.items():
        WRITERS[form](tmp_path / domain, sparse.csr_matrix(rows))
    assert contents(tmp_path) == EXPECTED


def test_a_sparse_matrix_with_an_index_outside_it_is_refused(tmp_path):
    np.savez(tmp_path / "t.npz", data=[1], indices=[9], indptr=[0, 1, 1], shape=[2, 2])
    assert "cannot be read" in refusal(tmp_path / "t.npz")


@pytest.mark.parametrize("line", ["1 0:5 1:6", "1 1:5 2:6 3:0"])
def test_new_svmlight_rows_take_the_width_of_the_model_and_qid_is_their_group(tmp_path, line):
    (tmp_path / "t.svm").write_text(line.replace(" ", " qid:7 ", 1))
    data = load_unlabelled_arrays(tmp_path / "t.svm", {}, width=3)
    assert data.features.toarray().tolist() == [[5, 6, 0]]
    assert data.texts_by_role["group"] == ["7"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:5 2:6", "from 0 or from 1.*`0:0`.*`3:0`"),
        ("1 4:1", "has 4"),
        ("a,b", "svmlight format"),
    ],
)
def test_new_svmlight_rows_that_could_be_misread_are_refused(tmp_path, line, cause):
    (tmp_path / "t.svm").write_text(line)
    with pytest.raises(DgflowError, match=cause):
        load_unlabelled_arrays(tmp_path / "t.svm", {}, width=3)


def test_a_missing_label_does_not_make_an_npy_take_its_counts_for_labels(tmp_path):
    for domain in FEATURES:
        np.save(tmp_path / domain, [[3, 0.5, 0], [4, 1.5, 1], [5, 2.5, np.nan]])
    assert "_labels.npy" in refusal(tmp_path)
    examples = contents(tmp_path, columns={"label": "column 3"})
    assert [label for _, label, _ in examples] == ["0", "1", "0", "1"]


def write_tables(folder, pattern):
    for domain, rows in FEATURES.items():
        lines = ["label,x,y,z"]
        for label, row in zip(LABELS, rows, strict=True):
            lines.append(",".join(map(str, [label, *row])))
        path = folder / pattern.format(domain)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("tables", "others"),
    [
        ("{}.csv", ["{}.png"]),
        ("{}.csv", ["{}.csv.gz", "{}.xlsx"]),
        ("{}.csv", ["histograms/{}/age.png"]),
        ("{}/table.csv", ["{}/charts/age.png"]),
        ("{}.csv", ["plots/{}/histograms/age.png", "plots/{}/scatter/age.png"]),
        ("{}.csv", ["{}.dta", "{}.feather", "{}.names", "README.txt"]),
    ],
)
def test_plots_documents_and_other_formats_beside_tables_change_nothing(tmp_path, tables, others):
    write_tables(tmp_path, tables)
    for pattern in others:
        write_tables(tmp_path, pattern)  # These are never opened, so any content will do.
    assert contents(tmp_path) == EXPECTED


@pytest.mark.parametrize("pattern", ["{}.xls", "{}.json", "{}/2024/table.dat"])
def test_tables_of_an_unknown_kind_are_not_called_images(tmp_path, pattern):
    write_tables(tmp_path, pattern)
    (tmp_path / "README.txt").write_text("Two sites.")
    message = refusal(tmp_path)
    assert "no table in a supported format" in message
    assert pattern.format("south") in message
