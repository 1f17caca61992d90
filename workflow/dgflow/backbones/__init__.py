"""Pretrained networks that turn images and texts into feature vectors.

- `description` holds the settings that identify a backbone.
- `weights` finds its weights, with the help of `hub`, and `preprocessing` its image size and pixel
  statistics. They look it up with `registries` (torchvision, timm) and `configs` (transformers).
- `networks` builds it. For models from transformers, `families` and `pooling` say which of the
  outputs is the feature vector.
- `encoder` is the entry point for computing features, and `extractor` runs the batches.
- `loading` and `augmentation` supply the images for fine-tuning.
- `portable` stores a backbone inside a saved model, and `stored` checks it on the way out.
- `sentences` does all of this for the encoders of text.
"""
