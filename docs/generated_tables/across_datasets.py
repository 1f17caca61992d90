"""The tables of docs/explanation/across-datasets.md."""

from generated_tables.markdown import print_table, read_result


def verdicts() -> None:
    """Print the typical effect of each comparison, and the verdict on each claim."""
    table = read_result("across_datasets/across_datasets", dtype=str).fillna("")
    table["Claim"] = table.Claim.mask(table.Claim.duplicated(), "")
    columns = ["Claim", "Effect", "Above 0", "Typical", "Interval", "Verdict"]
    table["Above 0"] += " of " + table.Datasets
    print_table(columns, table[columns].to_numpy())


def error_rates() -> None:
    """Print how often the pooled interval missed in simulation, beside Student's interval."""
    table = read_result("across_datasets/pooling", dtype=str)
    table["Effects"] = table.Effects.mask(table.Effects.duplicated(), "")
    print_table(table.columns, table.to_numpy())
