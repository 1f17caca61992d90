"""Stops a job that trains networks, as a time limit would."""

from contextlib import contextmanager

import pytest

from dgflow.jobs.resuming import SAVE_INTERVAL_VARIABLE
from dgflow.networks.resume import ResumeFile


@contextmanager
def stopping_at_save(count):
    """Makes a job save after every step, and expects to stop it after `count` saves."""
    save = ResumeFile.save
    saved_paths = []

    def save_and_stop(self, progress):
        saved_paths.append(self.path)
        if len(saved_paths) == count:
            save(self, progress)
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv(SAVE_INTERVAL_VARIABLE, "0")
        patch.setattr(ResumeFile, "save", save_and_stop)
        yield
