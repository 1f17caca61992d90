"""Provide `inspect_results` under the name by which other packages still import it."""

from dgflow.pipeline.plan import inspect_results

freshness_of = inspect_results
