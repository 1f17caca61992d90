"""Sentence encoders, which turn texts into feature vectors.

They are read from the files that sentence-transformers saves, and run with transformers. That
library is not needed, and a saved model can therefore name none of its classes or activations.

- `settings` reads what those files declare, and `files` downloads them.
- `network` builds the encoder, with the help of `pooling`, and `extractor` runs the batches.
- `portable` stores an encoder inside a saved model, and checks it on the way out.
"""
