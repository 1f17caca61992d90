"""The linear study: curves of accuracy against C, and the choice of C."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dgflow.core.digest import seed_from
from dgflow.core.errors import DgflowError
from dgflow.core.store import Arrays
from dgflow.data.corpus import Corpus
from dgflow.data.splits import stratified_folds, subsample, units_of
from dgflow.svc.model import unit_rows
from dgflow.svc.path import Svc
from dgflow.svc.selection import PathFitter, best_index

Settings = Mapping[str, Any]
Result = tuple[dict[str, Any], Arrays]


def hold_out_one(corpus: Corpus, x: NDArray[np.float32], settings: Settings) -> Result:
    seed, y = settings["seed"], corpus.label
    fitter, split = _fitter(corpus, x, settings["model"]), corpus.split(seed, settings["split"])
    is_target = corpus.within(settings["held_out"])
    train = np.flatnonzero(split.train & ~is_target)
    target, target_test = np.flatnonzero(is_target), np.flatnonzero(is_target & split.test)
    sources = [train[corpus.domain[train] == index] for index in np.unique(corpus.domain[train])]

    novel = fitter.fit(train)
    predictions = novel.predict(x, target)
    everywhere = np.flatnonzero(split.train)
    strata = corpus.domain[everywhere] * len(corpus.classes) + y[everywhere]
    seen = fitter.fit(everywhere[subsample(strata, len(train), seed_from("seen", seed))])
    curves = {
        "oracle": (predictions == y[target, None]).mean(axis=0),
        "novel": novel.accuracy(x, y, target_test),
        "seen": seen.accuracy(x, y, target_test),
        "source_ramp": np.mean([novel.ramp_risk(x, y, rows) for rows in sources], axis=0),
        "target_ramp": novel.ramp_risk(x, y, target),
    }
    if "domain_wise" in settings["selection"]:
        curves["domain_wise"] = fitter.cross_validate(train, corpus.domain[train]).mean(axis=0)
    if "instance_wise" in settings["selection"]:
        count, units = settings["folds"] or max(2, len(sources)), units_of(corpus.group[train])
        if units.max() == 0:
            raise DgflowError("instance-wise selection needs two training examples or groups.")
        folds = stratified_folds(y[train], units, count, seed_from("folds", seed))
        curves["instance_wise"] = fitter.cross_validate(train, folds).mean(axis=0)

    details = {
        "classes": corpus.classes,
        "chosen": {rule: best_index(curves[rule]) for rule in settings["selection"]},
        "curves": {name: curve.tolist() for name, curve in curves.items()},
        "converged": fitter.converged.tolist(),
        "radius": novel.radius,
        "source_sizes": [len(rows) for rows in sources],
        "majority": float(np.mean(y[target] == np.bincount(y[train]).argmax())),
    }
    narrow = np.min_scalar_type(len(corpus.classes))
    return details, {
        "rows": target,
        "labels": y[target],
        "predictions": predictions.T.astype(narrow),
    }


def fit_on_everything(corpus: Corpus, x: NDArray[np.float32], settings: Settings) -> Result:
    """The model to take away: C chosen by leaving out each domain, then fitted on every example."""
    fitter, rows = _fitter(corpus, x, settings["model"]), np.arange(len(x))
    scores = fitter.cross_validate(rows, corpus.domain).mean(axis=0)
    best, fitted = best_index(scores), fitter.fit(rows)
    details = {
        "classes": corpus.classes,
        "log2_c": settings["model"]["log2_c"][best],
        "normalise": settings["model"]["normalise"],
        "converged": bool(fitter.converged[best]),
    }
    return details, {"coef": fitted.coef[best], "intercept": fitted.intercept[best]}


def _fitter(corpus: Corpus, x: NDArray[np.float32], model: Settings) -> PathFitter:
    """Scales `x` in place if the model normalises rows."""
    if model["normalise"] == "l2":
        unit_rows(x)
    options = {name: model[name] for name in ("solver", "loss", "multiclass", "intercept_scaling")}
    svc = Svc(**options, standardise=model["normalise"] == "standard")
    return PathFitter(x, corpus.label, 2.0 ** np.array(model["log2_c"]), svc)
