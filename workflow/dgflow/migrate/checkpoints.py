"""Let an unfinished fine-tuning trial of an earlier release continue from its checkpoint."""

from typing import Any

from dgflow.migrate.accepted import load_accepted


def upgrade_checkpoint(checkpoint: dict[str, Any], job_key: str) -> dict[str, Any]:
    """Return a checkpoint in today's layout.

    One of format version 1 also gets `job_key` as its key, if it was accepted for that job.
    """
    if job_key in load_accepted().checkpoints.get(checkpoint.get("key", ""), []):
        # Format 1 saved only the model, Adam's moments and the algorithm's state.
        missing: dict[str, Any] = {
            "settings": None,
            "updates": 0,
            "add_ons": [],
            "generators": None,
        }
        checkpoint = checkpoint | {"key": job_key, "trial": missing | checkpoint["trial"]}
    if checkpoint.get("key") == job_key and "trial" in checkpoint:
        return _as_list_of_trials(checkpoint)
    return checkpoint


def _as_list_of_trials(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Convert the layout that held one trial, and was saved only just after it was scored."""
    history = checkpoint["history"]
    last_step = history["checkpoints"][-1]["step"]
    trial = {"next_step": last_step + 1, "history": history, "snapshot": checkpoint["trial"]}
    return {"key": checkpoint["key"], "trials": [trial], "finished_rounds": 0}
