"""`dgflow export`, which writes a saved model as an ONNX file."""

import os
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from dgflow.console.printing import print_section
from dgflow.core.errors import DgflowError
from dgflow.core.names import join_names, terminal_safe
from dgflow.core.progress import terminal

if TYPE_CHECKING:
    from dgflow.models.onnx.export import Port

EXTRA_PACKAGES = ("onnx", "onnxruntime", "onnxscript", "skl2onnx")
MAX_INPUTS_SHOWN = 40
MAX_CLASSES_SHOWN = 10


def export(model: Path, output: Path, weights: Path | None, accept: Collection[str] = ()) -> int:
    """Write the ONNX file, print its inputs and outputs, and return the exit status."""
    if absent := [name for name in EXTRA_PACKAGES if find_spec(name) is None]:
        raise DgflowError(
            f"ONNX export needs {join_names(absent)}. To install the extra `dgflow[onnx]`, run "
            "`pip install '.[onnx]'` in dgflow's source folder."
        )
    # Hugging Face's progress bars would come between our own lines.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from dgflow.models.onnx.export import NO_SHIFT_CHECKS, export_onnx

    exported = export_onnx(model, output, weights, accept, _warn)
    print(terminal_safe(f"Wrote {output} ({output.stat().st_size / 1e6:,.2f} MB)."))
    print_section("Inputs", _aligned(exported.inputs), MAX_INPUTS_SHOWN)
    print_section("Outputs", _aligned(exported.outputs))
    if classes := exported.saved.classes:
        print_section("Classes, in order", [join_names(classes, MAX_CLASSES_SHOWN)])
    n_examples, difference = exported.agreement
    print(
        f"\nOn {n_examples} generated examples, onnxruntime and dgflow differed by at most "
        f"{difference:.2g}.\n{NO_SHIFT_CHECKS}"
    )
    return 0


def _aligned(ports: Sequence["Port"]) -> list[str]:
    """Return a line for each input or output, with its name, type, shape and meaning."""
    types = [f"{port.type} [{', '.join(map(str, port.shape))}]" for port in ports]
    name_width = max(len(port.name) for port in ports)
    type_width = max(map(len, types))
    return [
        f"{port.name:{name_width}}  {type_text:{type_width}}  {port.meaning}"
        for port, type_text in zip(ports, types, strict=True)
    ]


def _warn(message: str) -> None:
    terminal.write(f"dgflow: warning: {message}")
