"""`dgflow.compare` and `dgflow.run`, which are in `functions.py`.

A run changes its process: it handles signals, sets environment variables and logging, and exits
when it is stopped. None of that may happen to a notebook, so each call has a child process.

1. In the caller's process, `functions` checks the arguments and makes a `Request`.
2. `parent` starts the child in the project's folder, and shows its output and progress.
3. `child` does what the command would do, and writes an `Outcome`.
4. The caller gets that outcome as a `Result`, or as a `DgflowError`.
"""
