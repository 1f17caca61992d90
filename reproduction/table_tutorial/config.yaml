# The tutorial docs/tutorials/table.md, which makes cars.csv from Auto MPG (Quinlan, 1993).

datasets:
  cars: {path: cars.csv, columns: {domain: maker, label: mpg}}

seeds: [0, 1, 2]

experiments:
  - study: compare
    datasets: [cars]
    backbones: [raw]
    methods: [linear, boosting, forest, ensemble]
    recommend: best
