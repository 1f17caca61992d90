"""The tables of docs/explanation/performance.md, from what `make bench` saved."""

from dgflow.core.names import format_count
from generated_tables.markdown import print_table, read_result


def suite(name: str) -> None:
    """Print a suite's table as it was measured. A first cell is left blank if it repeats."""
    table = read_result(f"performance/{name}", dtype=str, keep_default_na=False)
    first_column = table.columns[0]
    table.loc[table[first_column] == table[first_column].shift(), first_column] = ""
    print_table(table.columns, table.to_numpy())


def heads() -> None:
    """Print how many times as fast as the plain loop each algorithm is, by the number of trials."""
    timings = read_result("performance/heads")
    ratios = timings.pivot(index="Algorithm", columns="Trials", values="Ratio")
    plain_milliseconds = timings.query("Trials == 1").set_index("Algorithm").Plain
    rows = []
    for algorithm, milliseconds in plain_milliseconds.items():
        rows.append([algorithm, f"{milliseconds:.2f}", *ratios.loc[algorithm]])
    titles = [f"Ratio, {format_count(n_trials, 'trial')}" for n_trials in ratios.columns]
    print_table(["Algorithm", "Plain step (ms)", *titles], rows)
