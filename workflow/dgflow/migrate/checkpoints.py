"""Let an unfinished fine-tuning trial of format version 1 continue from its checkpoint."""

from typing import Any

from dgflow.migrate.accepted import load_accepted


def upgrade_checkpoint(checkpoint: dict[str, Any], job_key: str) -> dict[str, Any]:
    """Return an old checkpoint in today's layout if it was accepted for the job with `job_key`.

    Any other checkpoint is returned unchanged.
    """
    if job_key not in load_accepted().checkpoints.get(checkpoint.get("key", ""), []):
        return checkpoint
    # Format 1 saved only the model, Adam's moments and the algorithm's state.
    missing: dict[str, Any] = {"settings": None, "updates": 0, "add_ons": [], "generators": None}
    return checkpoint | {"key": job_key, "trial": missing | checkpoint["trial"]}
