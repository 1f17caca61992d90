# What `dgflow compare` chooses for the three regression tables in DGFLOW_TEST_DATA.
# The data are by Fanaee-T and Gama (2013), De Cock (2011), and Tsanas and Little (2009).

datasets:
  bike:
    path: tables/bike.csv.gz
    columns: {domain: season, label: cnt}
    ignore_columns: [casual, registered, instant, dteday]
  ames:
    path: tables/ames.csv.gz
    columns: {domain: Neighborhood, label: Sale_Price}
    ignore_columns: [rownames]
  parkinsons:
    path: tables/parkinsons.csv.gz
    columns: {domain: "subject#", label: total_UPDRS}
    ignore_columns: [motor_UPDRS]

experiments:
  - study: compare
    datasets: [bike, ames, parkinsons]
    backbones: [raw]
    methods: [linear, boosting, forest, ERM, ensemble]
    recommend: best
    seeds: [0, 1, 2]
