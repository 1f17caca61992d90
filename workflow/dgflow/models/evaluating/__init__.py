"""Evaluates a saved model on new examples, for `dgflow evaluate` and `Model.evaluate`.

Start reading at `evaluate.py`. `sample` chooses and scores the examples that count, `with_labels`
or `without_labels` judges them, and `page` shows the findings.
"""
