"""What `dgflow --help` says about each subcommand."""

from typing import NamedTuple


class CommandHelp(NamedTuple):
    """What `--help` says about a subcommand. The first example also appears in the main help."""

    summary: str
    examples: list[str]


HELP = {
    "compare": CommandHelp(
        summary="compare methods on a dataset, and recommend one",
        examples=[
            "dgflow compare photos/birds       find the method that does best on new domains",
            "dgflow compare table.csv --metric balanced_accuracy --cores 4",
            "dgflow compare photos/birds --backbones resnet18_a1 --methods linear --seeds 1",
        ],
    ),
    "init": CommandHelp(
        summary="write a commented config.yaml in this folder",
        examples=[
            "dgflow init                       a small run on digits, with no download",
            "dgflow init --data photos/birds   all studies on your own folder, archive or table",
            "dgflow init --preset paper --slurm",
        ],
    ),
    "estimate": CommandHelp(
        summary="estimate the time and disk space that `dgflow run` still needs",
        examples=[
            "dgflow estimate",
            "dgflow estimate --cores 8 --configfile larger.yaml",
        ],
    ),
    "run": CommandHelp(
        summary="run the experiments in config.yaml; other arguments are passed to Snakemake",
        examples=[
            "dgflow run                        everything, on all cores",
            "dgflow run -n                     show what would run",
            "dgflow run linear_selection       one table, and only the jobs that it needs",
            "dgflow run partial                report on whatever has finished",
            "dgflow run --profile slurm        submit to a cluster",
        ],
    ),
    "check": CommandHelp(
        summary="check a dataset or an algorithm file for problems",
        examples=[
            "dgflow check photos/birds",
            "dgflow check digits --layout '{domain}/*/*_{label}.jpg'",
            "dgflow check scans.csv --columns domain=site label=tumor",
            "dgflow check birds                a dataset in config.yaml, with its settings",
            "dgflow check my_algorithm.py      test that an algorithm trains and resumes",
        ],
    ),
    "check-gpu": CommandHelp(
        summary="test this machine's GPU, and compare dgflow's speed with plain PyTorch",
        examples=[
            "dgflow check-gpu",
            "srun --gres=gpu:1 --cpus-per-task=4 --mem=16G dgflow check-gpu",
        ],
    ),
    "predict": CommandHelp(
        summary="predict with a saved model on images, texts or table rows, and print a CSV file",
        examples=[
            "dgflow predict results/models/compare/birds/recommended.npz new_photos > labels.csv",
            "dgflow predict recommended.npz table.csv --probabilities",
            "dgflow predict recommended.npz table.csv --target-accuracy 0.95",
        ],
    ),
    "evaluate": CommandHelp(
        summary="score a saved model on new examples, or estimate its accuracy without labels",
        examples=[
            "dgflow evaluate results/models/compare/birds/recommended.npz labelled_photos",
            "dgflow evaluate recommended.npz table.csv --label outcome --json",
        ],
    ),
    "export": CommandHelp(
        summary="convert a saved model to an ONNX file, which runs without dgflow or torch",
        examples=["dgflow export results/models/compare/birds/recommended.npz birds.onnx"],
    ),
    "tensorboard": CommandHelp(
        summary="write the learning curves of finished runs as TensorBoard's event files",
        examples=[
            "dgflow tensorboard                writes results/tensorboard",
            "dgflow tensorboard results/partial/tables/learning_curves.csv",
        ],
    ),
}
