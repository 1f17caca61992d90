"""Change one thing, and exactly what depends on it is redone."""

import shutil
from fnmatch import filter as matching

import pytest

from helpers import (
    edit_config,
    image_files,
    scheduled,
    snakemake,
    tables_in,
    write_files,
)

pytestmark = pytest.mark.xdist_group("finished")
AGGREGATION = ("tables/", "figures/", "predictions/", "models/", "report.html")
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


def extractions(dataset, domains, backbone="raw", listed=True):
    patterns = [f"features/{dataset}/{backbone}", *([f"manifests/{dataset}"] if listed else [])]
    return {f"{pattern}/{domain}.parquet" for pattern in patterns for domain in domains}


def touch_everything(folder):
    for name in ("toy", "other", "code"):
        for file in (folder / name).rglob("*"):
            file.touch()


def comment(folder):
    with (folder / "config.yaml").open("a") as file:
        file.write("# A remark\n")
    edit_code(folder, "svc/solver.py", "LARGEST_JUMP = ", "# A remark\nLARGEST_JUMP = ")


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
    edit_code(folder, "report/style.py", "DOTS_PER_INCH = 200", "DOTS_PER_INCH = 100")


def edit_algorithm(folder):
    edit_code(folder, "training/algorithms/erm.py", "network(batch.x)", "2 * network(batch.x)")


def edit_own_algorithm(folder):
    file = folder / "focal.py"
    file.write_text(file.read_text().replace("return ", "return 2 * "))


def edit_measure(folder):
    edit_code(folder, "training/complexity.py", "u0) + spectral", "u0) + 2 * spectral")


@pytest.mark.parametrize("change", [id, touch_everything, comment, reorder, reinstall])
def test_what_changes_no_result_runs_nothing(moved, change):
    change(moved)
    assert "Nothing to be done" in run(moved, "--dry-run", "--cores", "7")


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
            for job in extractions(name, "abc", "tiny", listed=False) | fits(name, "tiny")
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
    "measure's code": (edit_measure, set(matching(trainings("ERM", "Focal"), "*.json"))),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_runs_exactly_what_depends_on_it(moved, name):
    change, expected = CHANGES[name]
    change(moved)
    jobs = scheduled(run(moved, "--dry-run"))
    assert heavy(jobs) == expected
    assert "report.html" in jobs
    if name.startswith("image"):
        assert matching(jobs, "*toy*") == []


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
