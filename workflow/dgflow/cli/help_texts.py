"""What `dgflow --help` says about each subcommand."""

from typing import NamedTuple


class CommandHelp(NamedTuple):
    """What `--help` says about a subcommand. The first example also appears in the main help."""

    summary: str
    examples: list[str]


HELP = {
    "compare": CommandHelp(
        summary="compare methods on a dataset, from its files to a recommendation",
        examples=[
            "dgflow compare photos/birds       which method holds on a new domain of your data",
            "dgflow compare table.csv --metric balanced_accuracy --cores 4",
            "dgflow compare photos/birds --backbones resnet18_a1 --methods linear --seeds 1",
        ],
    ),
    "init": CommandHelp(
        summary="write a commented config.yaml in this folder",
        examples=[
            "dgflow init                       a small run on digits, with no download",
            "dgflow init --data photos/birds   your folder of domain/class/image, archive or table",
            "dgflow init --preset paper --slurm",
        ],
    ),
    "estimate": CommandHelp(
        summary="show the jobs, time and disk that `run` still needs",
        examples=[
            "dgflow estimate",
            "dgflow estimate --cores 8 --configfile larger.yaml",
        ],
    ),
    "run": CommandHelp(
        summary="run ./config.yaml; other arguments go to Snakemake",
        examples=[
            "dgflow run                        everything, on all cores",
            "dgflow run -n                     show what would run",
            "dgflow run linear_selection       one table, and only what it needs",
            "dgflow run partial                report on whatever has finished",
            "dgflow run --profile slurm        submit to a cluster",
        ],
    ),
    "check": CommandHelp(
        summary="show what is wrong with a dataset, or with an algorithm's file",
        examples=[
            "dgflow check photos/birds",
            "dgflow check digits --layout '{domain}/*/*_{label}.jpg'",
            "dgflow check scans.csv --columns domain=site label=tumor",
            "dgflow check birds                a dataset of ./config.yaml, with its settings",
            "dgflow check my_algorithm.py      its hooks, and whether it trains and resumes",
        ],
    ),
    "check-gpu": CommandHelp(
        summary="test this machine's GPU, and time it beside plain PyTorch",
        examples=[
            "dgflow check-gpu",
            "srun --gres=gpu:1 --cpus-per-task=4 --mem=16G dgflow check-gpu",
        ],
    ),
    "predict": CommandHelp(
        summary="label images, texts or rows with a saved model, as CSV with their probabilities",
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
        summary="write a saved model as an ONNX file, which runs without dgflow or torch",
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
