"""Runs ONNX files as a user would: `python onnx_runner.py REQUEST ANSWER`, with two pickles."""

import pickle
import sys
from pathlib import Path

import onnxruntime

request, answer = map(Path, sys.argv[1:])
results = []
for path, batches in pickle.loads(request.read_bytes()):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    results.append([dict(zip(names, session.run(None, batch), strict=True)) for batch in batches])
assert not {"dgflow", "torch", "onnx", "sklearn", "lightgbm", "pandas"} & sys.modules.keys()
answer.write_bytes(pickle.dumps(results))
