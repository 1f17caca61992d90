"""Collect the reasons why a run failed, so that a caller in Python can be given them."""

from pathlib import Path

PREFIX = "dgflow: "
JOB_FAILURE = f"{PREFIX}cannot make "
"""A job that fails ends its log with a message that starts like this."""
MOST_FAILURES_DESCRIBED = 3


class Failures:
    """The errors of one run, in the order in which they happened."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    def add(self, message: str) -> None:
        """Record an error, unless it is known already, as it is when a job is tried again."""
        message = message.strip().removeprefix(PREFIX)
        if message not in self._messages:
            self._messages.append(message)

    def add_job(self, log_paths: list[str]) -> None:
        """Record a failed job, with the cause that it wrote to one of its logs."""
        logs = [Path(path) for path in log_paths if Path(path).is_file()]
        for path in logs:
            text = path.read_text(encoding="utf-8", errors="replace")
            _, has_cause, cause = text.rpartition(JOB_FAILURE)
            if has_cause:
                # The job names its log from the project's folder, which may not be the caller's.
                cause = cause.strip().removesuffix(f" (the traceback is in {path})")
                self.add(f"{JOB_FAILURE}{cause}\nThe job's log is {path.absolute()}")
                return
        if logs:
            self.add(
                f"a job was killed, perhaps for lack of memory. Its log is {logs[0].absolute()}"
            )

    def describe(self) -> str:
        """Return the first few errors as one message."""
        if not self._messages:
            return f"the run failed. Snakemake's log is in {Path('.snakemake/log').absolute()}"
        lines = self._messages[:MOST_FAILURES_DESCRIBED]
        if n_others := len(self._messages) - len(lines):
            lines.append(f"... and {n_others:,} more")
        return "\n".join(lines)


failures = Failures()
"""The logger plugin reports to this object, if this module has been imported."""
