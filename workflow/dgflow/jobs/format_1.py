"""Reads the headers of format version 1 as today's. The files themselves are never changed."""

from dgflow.core.store import Json

# Of the built-in algorithms. Users' own have no module, and may have read anything.
_READ_THE_ANCHOR = (None, "weighting_correction", "worst_case")
_READ_THE_GROUPING = (*_READ_THE_ANCHOR, "rvp", "vrex", "mm_rex", "group_dro")
AS_RELEASED = "revision 1"


def migrated(header: Json) -> Json:
    """`settings` gets the shape of the job's spec, whose class passes over what is left."""
    kind, old = header["kind"], header["settings"]
    new: Json = {}
    if kind == "download":
        sources = old["sources"]
        new["sources"] = [s | {"files": [f | {"urls": []} for f in s["files"]]} for s in sources]
    elif kind == "weights":
        header = header | {"identity": header["weights"]["sha256"]}
        new["origin"] = _named(old["origin"])
    elif kind == "manifest":
        reading = old["reading"]
        plain = reading | {"folder": None, "domains": dict.fromkeys(reading["domains"])}
        new["reading"] = None if old["fingerprint"] else plain
    elif kind == "neural_run":
        new = _training(old)
    elif kind == "complexity":
        new["code"] = AS_RELEASED
    elif kind == "linear_run":
        rules = [rule for rule in old["selection"] if rule != "oracle"]
        new = {"validations": rules, "folds": old["folds"] if "instance_wise" in rules else None}
    if "network" in old:
        new["encoding"] = _named(old["network"])
    if "split" in old:
        new = {"split": {"test": old["held_out"]}, "partitioning": old["split"]} | new
    return header | {"settings": old | new, "format_1_settings": old}


def _named(network: Json) -> Json:
    return network | {"model": network.get("model") or ""}


def _training(old: Json) -> Json:
    module, batching = old["module"], old.get("batching", {})
    anchor = batching.get("anchor", {}) if module in _READ_THE_ANCHOR else {}
    anchor, fractions = (
        {name: value for name, value in by_domain.items() if name not in old["held_out"]}
        for by_domain in (anchor, old["split"]["train_fraction"])
    )
    return {
        # Nothing here says what a user's file held; only the old key does.
        "algorithm": {"name": old["algorithm"], "module": module, "code": module and AS_RELEASED},
        "partitioning": old["split"] | {"train_fraction": fractions},
        "batching": {
            "kind": old["batches"],
            "at_least": batching.get("min_per_domain", 2) if old["batches"] != "balanced" else 2,
            "anchor": anchor,
            "by_class": batching.get("group_by") == "class" and module in _READ_THE_GROUPING,
        },
    }
