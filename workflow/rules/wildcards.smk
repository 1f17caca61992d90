SLUG = "[A-Za-z0-9][A-Za-z0-9_-]*"


wildcard_constraints:
    experiment=SLUG,
    dataset=SLUG,
    backbone=SLUG,
    domain=SLUG,
    algorithm=SLUG,
    held_out="[A-Za-z0-9_+-]+",
    variant="balanced|proportional|curve",
    seed="[0-9]+",
    trial="[0-9]+",
    listing=pipeline.names_of("listing"),
    table=pipeline.names_of("table"),
    figure=pipeline.names_of("figure"),
