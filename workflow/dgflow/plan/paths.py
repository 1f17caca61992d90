"""The files under results/, as Snakemake patterns. Wildcards hold slugs."""

_CELL = "{experiment}/{dataset}/{backbone}"
_RUN = "results/runs/" + _CELL + "/{held_out}/seed{seed}"

DOWNLOAD = "results/downloads/{dataset}.json"
WEIGHTS = "results/weights/{backbone}.json"
MANIFEST = "results/manifests/{dataset}/{domain}.parquet"
FEATURES = "results/features/{dataset}/{backbone}/{domain}.parquet"

LINEAR_RUN = _RUN + "/linear.npz"
LINEAR_REFIT = "results/runs/" + _CELL + "/refit.npz"
HEAD_RUN = _RUN + "/{algorithm}.{variant}.npz"
FINETUNE_RUN = _RUN + "/{algorithm}.{variant}/trial{trial}.npz"
COMPLEXITY = _RUN + "/{algorithm}.{variant}.complexity.json"
SIMULATION_RUN = "results/runs/{experiment}/seed{seed}.simulation.json"

MODEL = "results/models/" + _CELL + ".npz"
PREDICTIONS = "results/predictions/" + _CELL + ".parquet"
LISTING = "results/tables/{listing}.csv"
TABLE = "results/tables/{table}"
TABLE_FORMATS = (".csv", ".md", ".tex")
FIGURE = "results/figures/{figure}"
FIGURE_FORMATS = (".pdf", ".png")
REPORT = "results/report.html"
SUMMARY = "results/summary.txt"
PARTIAL = "results/partial"

SURVEYS = "results/.surveys"
LEDGER = "results/.outputs"


def log_of(pattern: str) -> str:
    return pattern.replace("results/", "results/logs/", 1) + ".log"
