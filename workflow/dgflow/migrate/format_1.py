"""Convert a header of format version 1, which commit 648648e wrote, to version 2."""

from dgflow.core.store import Json, substance_digest

AS_RELEASED = "revision 1"
"""This is today's name for the code of a built-in algorithm as it was in format 1."""

# These are modules of built-in algorithms. None is a user's algorithm, which may use any setting.
_MODULES_USING_ANCHOR = (None, "weighting_correction", "worst_case")
_MODULES_USING_GROUP_BY = (*_MODULES_USING_ANCHOR, "rvp", "vrex", "mm_rex", "group_dro")
_DEFAULT_MIN_PER_DOMAIN = 2


def upgrade(header: Json) -> Json:
    """Return the header in the layout of version 2.

    `settings` gains the fields of the job's spec. Its old entries can stay, because decoding
    ignores entries that a spec has no field for.
    """
    old_settings = header["settings"]
    upgraded = header | {
        "settings": old_settings | _spec_fields(header["kind"], old_settings),
        "format_1_settings": old_settings,
    }
    if header["kind"] == "weights":
        upgraded["identity"] = header["weights"]["sha256"]

    # Results of version 2 have recorded the digest of exactly this header, so nothing above this
    # line may ever give another value. Make any further change below it.
    upgraded["substance"] = substance_digest(upgraded)

    if header.get("mixed_precision"):
        upgraded["precision"] = "bfloat16"
    return upgraded


def _spec_fields(kind: str, old: Json) -> Json:
    """Return the spec's fields that version 1 lacked or stored in another shape."""
    fields: Json = {}
    if "split" in old:
        fields["split"] = {"test": old["held_out"]}
        fields["partitioning"] = old["split"]
    if "network" in old:
        fields["encoding"] = _with_model_name(old["network"])

    if kind == "download":
        fields["sources"] = [_without_urls(source) for source in old["sources"]]
    elif kind == "weights":
        fields["origin"] = _with_model_name(old["origin"])
    elif kind == "manifest":
        fields["reading"] = _reading_options(old)
    elif kind == "neural_run":
        fields |= _training_fields(old)
    elif kind == "complexity":
        fields["code"] = AS_RELEASED
    elif kind == "linear_run":
        rules = [rule for rule in old["selection"] if rule != "oracle"]
        fields["validations"] = rules
        fields["folds"] = old["folds"] if "instance_wise" in rules else None
    return fields


def _with_model_name(network: Json) -> Json:
    return network | {"model": network.get("model") or ""}


def _without_urls(source: Json) -> Json:
    return source | {"files": [file | {"urls": []} for file in source["files"]]}


def _reading_options(old: Json) -> Json | None:
    """Return the options that decide a manifest, or None if its fingerprint decides it."""
    if old["fingerprint"]:
        return None
    reading = old["reading"]
    return reading | {"folder": None, "domains": dict.fromkeys(reading["domains"])}


def _training_fields(old: Json) -> Json:
    """Return a training job's fields, without the settings that cannot affect its result."""
    module = old["module"]
    batching = old.get("batching", {})

    def for_source_domains(by_domain: Json) -> Json:
        return {name: value for name, value in by_domain.items() if name not in old["held_out"]}

    anchor = {}
    if module in _MODULES_USING_ANCHOR:
        anchor = for_source_domains(batching.get("anchor", {}))
    min_per_domain = _DEFAULT_MIN_PER_DOMAIN
    if old["batches"] != "balanced":
        min_per_domain = batching.get("min_per_domain", _DEFAULT_MIN_PER_DOMAIN)
    train_fraction = for_source_domains(old["split"]["train_fraction"])
    # The settings do not say what a user's algorithm file held. Only the old key does.
    code = AS_RELEASED if module else None
    return {
        "algorithm": {"name": old["algorithm"], "module": module, "code": code},
        "partitioning": old["split"] | {"train_fraction": train_fraction},
        "batching": {
            "kind": old["batches"],
            "at_least": min_per_domain,
            "anchor": anchor,
            "by_class": batching.get("group_by") == "class" and module in _MODULES_USING_GROUP_BY,
        },
    }
