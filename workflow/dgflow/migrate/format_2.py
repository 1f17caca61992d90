"""Convert a header of format version 2 to version 3.

Version 3 gives the runs of every method the fields of `experiments.run.Run`, and makes a model
name its kind of method. Arrays did not change. A run of version 2 has no validation outputs, so it
can select only by the metrics that it recorded.
"""

from dgflow.core.store import Json


def upgrade(header: Json) -> Json:
    """Return the header in the layout of version 3."""
    kind = header["kind"]
    if kind == "neural_run":
        return header | _network_run_fields(header)
    if kind in ("linear_candidate", "linear_candidate_refit"):
        return header | _linear_run_fields(header)
    if kind == "model":
        return header | {"method_kind": _method_kind_of_model(header)}
    return header


def _network_run_fields(header: Json) -> Json:
    settings = header["settings"]
    hyperparameters = {trial["trial"]: trial["hyperparameters"] for trial in header["trials"]}
    configurations = [
        _configuration(finalist, hyperparameters[finalist["trial"]], flags=[])
        for finalist in header.get("finalists", [])
    ]
    has_validation_domains = bool(settings["split"].get("validation"))
    return {
        "method": {
            "kind": "finetune" if header.get("weights") else "head",
            "name": settings["algorithm"]["name"],
        },
        "split": settings["split"],
        "seed": settings["seed"],
        "rule": "validation_domains" if has_validation_domains else "training_domain",
        "finalists": configurations,
        "has_all_configurations": False,
        "n_tried": len(header["trials"]),
        "setting_name": "step",
        "stopped_weak_trials": settings.get("halving", False),
    }


def _linear_run_fields(header: Json) -> Json:
    settings = header["settings"]
    configurations = []
    for finalist in header["finalists"]:
        log2_c = finalist["setting"]
        flags = ["not_converged"] if log2_c in header["unconverged"] else []
        configurations.append(_configuration(finalist, {"log2_c": log2_c}, flags))
    rule = _linear_rule(settings["split"], header["domains"])
    return {
        "method": {"kind": "linear", "name": "linear"},
        "split": settings["split"],
        "seed": settings["seed"],
        "rule": rule,
        "trials": [{"trial": 0, "hyperparameters": {}, "flags": []}],
        "finalists": configurations,
        "has_all_configurations": False,
        "n_tried": len(header["log2_c"]),
        "setting_name": "log2_c",
        "is_calibrated_on_left_out_domains": rule != "instance_wise",
    }


def _configuration(finalist: Json, hyperparameters: Json, flags: list[str]) -> Json:
    # Version 2 counted probabilities that had rounded to 1 as ties, which lowered the AUROC.
    # Without a stored value, it is computed again from the stored probabilities.
    test = {
        domain: {name: value for name, value in values.items() if name != "auroc"}
        for domain, values in finalist["test"].items()
    }
    return finalist | {
        "hyperparameters": hyperparameters,
        "test": test,
        "flags": flags,
        "has_validation_outputs": False,
    }


def _linear_rule(split: Json, domains: list[str]) -> str:
    if split.get("validation"):
        return "validation_domains"
    sources = split.get("train") or set(domains) - set(split["test"])
    return "domain_wise" if len(sources) > 1 else "instance_wise"


def _method_kind_of_model(header: Json) -> str:
    if header["log2_c"] is not None:
        return "linear"
    return "finetune" if header["backbone"].get("finetuned") else "head"
