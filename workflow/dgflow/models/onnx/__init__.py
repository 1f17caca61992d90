"""Converts a saved model to ONNX, so that it can run without dgflow. Start reading at `export.py`.

Each function named `add_...` adds one step of a prediction to a `Graph`. It mirrors the NumPy code
that its docstring names, so a change to that code needs the same change here.
"""
