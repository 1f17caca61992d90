"""Change one thing, and exactly what depends on it is redone."""

import os
import shutil
import time
from fnmatch import filter as matching

import pytest

from helpers import (
    dgflow,
    edit_config,
    file_states,
    image_files,
    listing,
    scheduled,
    small_project,
    snakemake,
    tables_in,
    write_files,
)

pytestmark = pytest.mark.xdist_group("finished")
AGGREGATION = (
    "tables/",
    "figures/",
    "predictions/",
    "models/",
    "report.html",
    "indexes/",
    ".tidied",
)
LINEAR, NEURAL = 0, 1


def run(folder, *arguments):
    return snakemake(folder, *arguments, checkout=folder / "code")


def heavy(jobs):
    return {job for job in jobs if not job.startswith(AGGREGATION)}


def edit_code(folder, file, old, new):
    path = folder / "code" / "workflow" / "dgflow" / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def setting(experiment, **values):
    return lambda folder: edit_config(folder, lambda c: c["experiments"][experiment].update(values))


def fits(dataset="toy", backbone="raw", seed=0, refit=True):
    cell = f"runs/linear/{dataset}/{backbone}"
    return {f"{cell}/a/seed{seed}/linear.npz", *([f"{cell}/refit.npz"] if refit else [])}


def trainings(*algorithms):
    stems = (f"runs/complexity/toy/raw/a/seed0/{name}.balanced" for name in algorithms)
    return {stem + suffix for stem in stems for suffix in (".npz", ".complexity.json")}


def extractions(dataset, domains, backbone="raw"):
    return {f"features/{dataset}/{backbone}/{domain}.parquet" for domain in domains}


def touch_everything(folder):
    for name in ("toy", "other", "code", "results"):
        for file in sorted((folder / name).rglob("*"), reverse=True):
            file.touch()


def comment(folder):
    with (folder / "config.yaml").open("a") as file:
        file.write("# A remark\n")
    edit_code(folder, "svc/solver.py", "LARGEST_JUMP = ", "# A remark\nLARGEST_JUMP = ")


def refactor(folder):
    edit_code(folder, "data/readers/formats/header.py", "is empty.", "is quite empty.")
    edit_code(folder, "training/loop.py", "updates", "losses_by_step")


def lose_bookkeeping(folder):
    shutil.rmtree(folder / ".snakemake")
    shutil.rmtree(folder / "results/.surveys")


def reorder(folder):
    def reverse(config):
        config["experiments"].reverse()
        for experiment in config["experiments"]:
            for name in ("datasets", "algorithms", "log2_c"):
                experiment.get(name, []).reverse()

    edit_config(folder, reverse)


def reinstall(folder):
    shutil.copytree(folder / "code", folder / "new", copy_function=shutil.copyfile)
    shutil.rmtree(folder / "code")
    (folder / "new").rename(folder / "code")
    edit_code(folder, "__init__.py", '__version__ = "', '__version__ = "1')


def add_image(folder):
    write_files(folder / "other", {"b/cat/new.bmp": image_files(seed=9, kind="BMP")["a/cat/0.bmp"]})


def remove_image(folder):
    (folder / "other/b/dog/3.bmp").unlink()


def replace_image(folder):
    """With the same name, size and modification time."""
    file, spare = folder / "other/b/cat/0.bmp", folder / "spare"
    spare.write_bytes(image_files(seed=8, kind="BMP")["a/cat/0.bmp"])
    assert spare.stat().st_size == file.stat().st_size
    shutil.copystat(file, spare)
    spare.replace(file)


def add_dataset(folder):
    write_files(folder / "third", image_files(seed=3))
    edit_config(folder, lambda config: config["datasets"].update(third={"path": "third"}))
    setting(LINEAR, datasets=["toy", "other", "third"])(folder)


def add_backbone(folder):
    tiny = {"tiny": {"library": "raw", "image_size": 4}}
    edit_config(folder, lambda config: config.update(backbones=tiny))
    setting(LINEAR, backbones=["raw", "tiny"])(folder)


def edit_plot(folder):
    edit_code(folder, "report/finish.py", "DOTS_PER_INCH = 200", "DOTS_PER_INCH = 100")


def edit_algorithm(folder):
    edit_code(folder, "training/algorithms/erm.py", "network(batch.x)", "2 * network(batch.x)")


def edit_own_algorithm(folder):
    file = folder / "focal.py"
    file.write_text(file.read_text().replace("return ", "return 2 * "))


def raise_revision(folder):
    old = 'KIND = "linear_run"'
    edit_code(folder, "studies/linear/jobs.py", old, f"REVISION = 2\n    {old}")


def edit_measure(folder):
    edit_code(folder, "training/complexity.py", "+ _spectral_norm", "+ 2 * _spectral_norm")


@pytest.mark.parametrize(
    "change", [id, touch_everything, comment, refactor, reorder, reinstall, lose_bookkeeping]
)
def test_what_changes_no_result_runs_nothing(moved, change):
    change(moved)
    assert "Nothing to be done" in run(moved, "--dry-run", "--cores", "7")


WITHOUT_BOOKKEEPING = ("image replaced", "linear setting", "own algorithm's code", "plotting code")
OTHER = extractions("other", "b") | fits("other")
CHANGES = {
    "image added": (add_image, OTHER),
    "image removed": (remove_image, OTHER),
    "image replaced": (replace_image, OTHER),
    "dataset added": (add_dataset, extractions("third", "abc") | fits("third")),
    "backbone added": (
        add_backbone,
        {
            job
            for name in ("toy", "other")
            for job in extractions(name, "abc", "tiny") | fits(name, "tiny")
        },
    ),
    "seed added": (
        setting(LINEAR, seeds=[0, 1]),
        fits(seed=1, refit=False) | fits("other", seed=1, refit=False),
    ),
    "algorithm added": (setting(NEURAL, algorithms=["ERM", "Focal", "SD"]), trainings("SD")),
    "dataset removed": (setting(LINEAR, datasets=["toy"]), set()),
    "algorithm removed": (setting(NEURAL, algorithms=["ERM"]), set()),
    "linear setting": (setting(LINEAR, log2_c=[0, 2]), fits() | fits("other")),
    "neural setting": (setting(NEURAL, hidden_units=5), trainings("ERM", "Focal")),
    "plotting code": (edit_plot, set()),
    "algorithm's code": (edit_algorithm, trainings("ERM")),
    "own algorithm's code": (edit_own_algorithm, trainings("Focal")),
    "a revision": (raise_revision, fits(refit=False) | fits("other", refit=False)),
    "measure's code": (edit_measure, set(matching(trainings("ERM", "Focal"), "*.json"))),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_runs_exactly_what_depends_on_it(moved, name):
    change, expected = CHANGES[name]
    change(moved)
    if name in WITHOUT_BOOKKEEPING:
        lose_bookkeeping(moved)
    jobs = scheduled(run(moved, "--dry-run"))
    assert heavy(jobs) == expected
    assert "report.html" in jobs
    if name.startswith("image"):
        assert matching(jobs, "*toy*") == []


@pytest.mark.slow
def test_after_changes_the_outputs_are_those_of_a_clean_run(moved, tmp_path):
    for change in (replace_image, edit_algorithm, setting(NEURAL, algorithms=["ERM", "SD"])):
        change(moved)
    edit_config(moved, lambda config: config["datasets"]["toy"].update(path="other"))
    setting(LINEAR, datasets=["toy"])(moved)
    run(moved)
    clean = shutil.copytree(
        moved, tmp_path / "clean", ignore=shutil.ignore_patterns("results", ".snakemake")
    )
    # On one core, where the first run had two.
    run(clean, "--cores", "1", "tables")
    assert tables_in(moved) == tables_in(clean)
    shown = " ".join([*tables_in(moved), *tables_in(moved).values()])
    assert "Focal" not in shown + (moved / "results/report.html").read_text()
    assert "_other" not in shown and ",other," not in shown
    assert "Nothing to be done" in run(moved)


def made(folder):
    """When each manifest, feature file and run was written."""
    patterns = ("manifests/*/*", "features/*/*/*", "runs/**/*.*")
    files = (file for pattern in patterns for file in (folder / "results").glob(pattern))
    return {
        str(f.relative_to(folder / "results")): f.stat().st_mtime_ns for f in files if f.is_file()
    }


def remade(folder, *arguments):
    before = made(folder)
    dgflow(folder, "run", *arguments)
    return {name for name, written in made(folder).items() if written != before.get(name)}


def test_a_copy_with_other_labels_redoes_what_changed_and_hides_what_is_outdated(moved):
    shutil.rmtree(moved / ".snakemake")
    before = listing("linear_runs", moved / "results").set_index("dataset").accuracy
    (moved / "other/a/cat").rename(moved / "spare")
    (moved / "other/a/dog").rename(moved / "other/a/cat")
    (moved / "spare").rename(moved / "other/a/dog")
    expected = (
        {"manifests/other/a.parquet"} | extractions("other", "a") | fits("other", refit=False)
    )
    assert remade(moved, "linear_runs") == expected

    after = listing("linear_runs", moved / "results").set_index("dataset").accuracy
    assert after.other.iloc[0] == pytest.approx(1 - before.other.iloc[0])
    left = {file.name for file in (moved / "results").rglob("*")}
    assert not left & {"report.html", "summary.txt", "linear_curves.png", "linear_bound_other.md"}
    assert {"complexity_runs.csv", "linear_bound_toy.md"} <= left


def test_a_run_with_nothing_to_make_still_removes_an_outdated_report(moved):
    setting(NEURAL, hidden_units=5)(moved)
    run(moved, "--dry-run")
    assert (moved / "results/report.html").exists()
    printed = run(moved, "linear_runs")
    assert not (moved / "results/report.html").exists()
    assert "results/predictions/complexity/toy/raw.parquet is outdated" in printed


def test_a_dry_run_of_a_new_project_writes_nothing(tmp_path):
    before = file_states(small_project(tmp_path))
    assert "report.html" in scheduled(snakemake(tmp_path, "--dry-run"))
    assert file_states(tmp_path) == before


@pytest.mark.slow
def test_a_dry_run_of_a_stale_project_touches_nothing_and_lists_what_a_run_does(moved):
    replace_image(moved)
    (moved / "results/.tidied").touch()
    # An outdated result is redone whatever its time.
    future = time.time() + 3600
    os.utime(moved / "results/features/other/raw/b.parquet", (future, future))
    before = file_states(moved)
    listed = scheduled(run(moved, "--dry-run", "linear_runs"))
    assert file_states(moved) == before
    assert heavy(listed) == extractions("other", "b") | fits("other", refit=False)
    assert ".tidied" in listed
    assert scheduled(run(moved, "linear_runs")) == listed


@pytest.mark.slow
def test_a_full_run_clears_the_partial_report(moved):
    run(moved, "partial")
    assert (moved / "results/partial/report.html").exists()
    assert heavy(scheduled(run(moved))) == set()
    assert not (moved / "results/partial").exists()


def test_deleted_features_are_extracted_again_only_when_needed_and_fits_stay(moved):
    shutil.rmtree(moved / "results/features/other")
    assert remade(moved, "linear_runs") == set()
    setting(LINEAR, seeds=[0, 1])(moved)
    new = fits(seed=1, refit=False) | fits("other", seed=1, refit=False)
    assert remade(moved, "linear_runs") == new | extractions("other", "abc")


@pytest.mark.slow
def test_forcing_works_as_in_any_workflow(moved):
    forced = scheduled(run(moved, "--dry-run", "--forcerun", "train_heads"))
    assert heavy(forced) == trainings("ERM", "Focal") and "report.html" in forced
    shutil.rmtree(moved / "results/indexes")
    forced = remade(moved, "linear_bound_other", "--forcerun", "fit_linear")
    assert forced == fits("other", refit=False)
    shutil.rmtree(moved / "results/indexes")
    assert remade(moved, "linear_bound_other", "--forceall") == extractions("other", "abc") | fits(
        "other", refit=False
    )


def test_a_manifest_can_be_asked_for_by_its_path(moved):
    (moved / (manifest := "results/manifests/toy/b.parquet")).unlink()
    assert remade(moved, manifest) == {"manifests/toy/b.parquet"}
    assert (moved / manifest).stat().st_size


@pytest.mark.slow
def test_an_own_algorithm_is_redone_when_a_module_beside_it_changes(moved):
    source = "from tools.scale import scaled\n" + (moved / "focal.py").read_text()
    files = {
        "focal.py": source.replace("return batch", "return scaled(1) * batch"),
        "tools/scale.py": "from .constants import FACTOR\ndef scaled(x): return FACTOR * x",
        "tools/constants.py": "FACTOR = 1",
        "unused.py": "",
    }
    write_files(moved / "mine", {name: text.encode() for name, text in files.items()})
    edit_config(moved, lambda config: config["algorithms"]["Focal"].update(path="mine/focal.py"))
    before = tables_in(moved)["complexity_runs.csv"]
    assert remade(moved, "complexity_runs") == trainings("Focal")
    assert tables_in(moved)["complexity_runs.csv"] == before

    (moved / "mine/unused.py").write_text("FACTOR = 2")
    (moved / "mine/tools/constants.py").write_text("FACTOR = 1  # A remark")
    assert heavy(scheduled(run(moved, "--dry-run"))) == set()
    (moved / "mine/tools/constants.py").write_text("FACTOR = 0  # A remark")
    assert remade(moved, "complexity_runs") == trainings("Focal")
    assert tables_in(moved)["complexity_runs.csv"] != before


def test_a_built_in_algorithm_is_one_more_file_and_its_line_in_the_list(moved):
    folder = moved / "code/workflow/dgflow/training/algorithms"
    source = "NAME = 'Extra'\n" + (moved / "focal.py").read_text()
    (folder / "extra.py").write_text(source)
    with (folder / "__init__.py").open("a") as module_list:
        module_list.write("BUILT_IN_MODULES += ('extra',)\n")
    setting(NEURAL, algorithms=["ERM", "Extra", "Focal"])(moved)
    assert heavy(scheduled(run(moved, "complexity_tradeoff", "complexity_selected"))) == trainings(
        "Extra"
    )
    runs = listing("complexity_selected", moved / "results")
    assert runs.algorithm.tolist() == ["ERM", "Extra", "Focal"]
    assert runs.id_accuracy[1] == runs.id_accuracy[2]


@pytest.mark.slow
def test_a_forced_run_that_comes_out_otherwise_outdates_what_was_made_from_it(moved):
    file = moved / "focal.py"
    source = file.read_text().replace("return ", "return float(open('sign').read()) * ")
    file.write_text(f"UNTRACKED_FILES = ['sign']\n{source}")
    output = "results/runs/complexity/toy/raw/a/seed0/Focal.balanced.npz"
    (moved / "sign").write_text("1")
    run(moved, "complexity_selected")
    for sign, is_kept in (("1", True), ("-1", False)):
        (moved / "sign").write_text(sign)
        run(moved, output, "--force")
        assert (moved / "results/tables/complexity_selected.csv").exists() == is_kept
