# The backbones and methods among which the defaults for text were chosen, with one seed.

datasets:
  reviews: {path: reviews.csv.gz}
  sentences: {path: sentences.csv}

experiments:
  - study: compare
    datasets: [reviews, sentences]
    backbones: [e5_small, minilm, e5_small+minilm, tfidf]
    methods: [linear, ensemble]
    seeds: [0]
  - {study: compare, name: ERM, datasets: [reviews, sentences], backbones: [e5_small], methods: [ERM], seeds: [0]}
