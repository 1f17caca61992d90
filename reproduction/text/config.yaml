# What `dgflow compare` chooses for text, on the two tables in DGFLOW_TEST_DATA/text.
# `python -m benchmarks.text_baseline baseline.csv` scores the baseline on the same splits.

datasets:
  reviews: {path: reviews.csv.gz}
  sentences: {path: sentences.csv}

seeds: [0, 1, 2]

experiments:
  - study: compare
    datasets: [reviews, sentences]
    backbones: [e5_small, tfidf]
    methods: [linear, ensemble]
    recommend: best
