rule mark_outdated:
    """Planning writes this file. As a rule's output, it stays out of the keys of `--cache`."""
    output:
        touch("results/.outdated"),
    localrule: True


rule tidy:
    """Starts a run that has nothing to make, so that outdated tables and reports are removed."""
    output:
        touch("results/.tidied"),
    localrule: True
