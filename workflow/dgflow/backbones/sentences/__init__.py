"""Sentence encoders, which turn texts into feature vectors.

They are read from the files that sentence-transformers saves, and run with transformers.
sentence-transformers itself is never imported, so a saved model can name no class for it to load.

- `settings` reads what those files declare, and `files` downloads them.
- `network` builds the encoder, with the help of `pooling`, and `extractor` runs the batches.
- `portable` stores an encoder inside a saved model, and checks it on the way out.
"""
