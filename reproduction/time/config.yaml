# The tutorial of docs/tutorials/time.md, on bike.csv.gz from the folder `tables` of DGFLOW_TEST_DATA.

datasets:
  bike:
    path: bike.csv.gz
    columns: {domain: dteday, label: cnt}
    period: quarter
    ignore_columns: [casual, registered, instant]

seeds: [0, 1, 2]

experiments:
  - {study: compare, datasets: [bike], backbones: [raw]}

studies:
  compare:
    methods: [linear, boosting, forest, ERM, ensemble]
    metric: mae
    splits: forward
    recommend: best
