"""After the downloads, no job so much as tries the network, where an attempt could hang."""

import hashlib
import io
import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import huggingface_hub.constants
import pytest
import timm
import torch
import torchvision
import transformers

from dgflow.core.errors import DgflowError
from dgflow.jobs.job import Spec
from dgflow.networks.jobs import FineTune
from helpers import (
    PROJECT,
    config_for,
    experiment,
    image_files,
    packed,
    run_here,
    run_what_is_outdated,
    write_config,
)

VIT = PROJECT / "sources" / "vit"
BACKBONES = {
    "timm": {"library": "timm", "model": "test_resnet.r160_in1k", "image_size": 16},
    "torchvision": {"library": "torchvision", "model": "shufflenet_v2_x0_5", "image_size": 16},
    "transformers": {"library": "transformers", "model": "someone/vit"},
    "own weights": {"library": "transformers", "model": "someone/vit", "path": "own.safetensors"},
}


class Mirror(BaseHTTPRequestHandler):
    """A mirror of the Hub, whose answer for a missing file is a plain 404 that names no commit."""

    def do_HEAD(self):
        body = self.server.files.get(self.path.rpartition("/")[2], b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        if body:
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(project, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(project / "torch"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(project / "hub"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.files = {"images.zip": packed(image_files(domains="ab", each=6), "images.zip")}
        server.url = f"http://127.0.0.1:{server.server_port}"
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def no_network():
    """Fail if anything in the block looks up a host or connects, even if it survives the error."""
    with (
        patch.object(socket, "getaddrinfo", side_effect=RuntimeError("no network")) as look_up,
        patch.object(socket.socket, "connect", side_effect=RuntimeError("no network")) as connect,
    ):
        yield
    assert look_up.call_args_list + connect.call_args_list == []


def saved_weights(network):
    file = io.BytesIO()
    torch.save(network.state_dict(), file)
    return file.getvalue()


def download_everything(mirror, name):
    """Serve a dataset and a backbone that lacks every optional file, and run the downloads."""
    entry = BACKBONES[name]
    if name == "timm":
        mirror.files["pytorch_model.bin"] = saved_weights(timm.create_model(entry["model"]))
    elif name == "torchvision":
        cache = Path("torch/hub/checkpoints")
        cache.mkdir(parents=True)
        url = torchvision.models.get_model_weights(entry["model"]).DEFAULT.url
        network = torchvision.models.get_model(entry["model"])
        (cache / Path(url).name).write_bytes(saved_weights(network))
    else:
        network = transformers.ViTModel.from_pretrained(VIT, add_pooling_layer=False)
        mirror.files["pytorch_model.bin"] = saved_weights(network)
        mirror.files["config.json"] = (VIT / "config.json").read_bytes()
        shutil.copy(VIT / "model.safetensors", "own.safetensors")

    source = {"files": [{"name": "images.zip", "urls": [f"{mirror.url}/images.zip"]}]}
    dataset = {"domains": dict.fromkeys("ab"), "sources": [source]}
    comparison = experiment(
        "compare",
        backbones=["net"],
        methods=["ERM"],
        finetune="both",
        held_out=["a"],
        steps=2,
        checkpoint_interval=1,
        trials=1,
        search={"batch_size": 4},
    )
    config = config_for(dataset, comparison, backbones={"net": entry})
    write_config(Path(), config)
    return run_here(config, "downloads")


@pytest.mark.parametrize("name", BACKBONES)
def test_no_job_tries_the_network_after_the_downloads(mirror, name, monkeypatch):
    plan = download_everything(mirror, name)
    # An untrained backbone may give every image one label, which would stop the export.
    monkeypatch.setattr("dgflow.studies.compare.export_check.gives_one_label", lambda *_: False)
    models = [job.output for job in plan.jobs.of(Spec) if job.output.endswith("+finetune.npz")]
    with no_network():
        kinds = run_what_is_outdated("trials", *models)
    assert {"features", FineTune.KIND, "model"} <= kinds
    assert Path("results/manifests/toy/a.parquet").exists()


@pytest.mark.parametrize(("name", "cache"), [("timm", "hub"), ("torchvision", "torch")])
def test_a_clusters_job_stops_at_once_if_its_node_lacks_the_cache(mirror, monkeypatch, name, cache):
    download_everything(mirror, name)
    shutil.rmtree(cache)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    with no_network(), pytest.raises(DgflowError, match="HF_HOME and TORCH_HOME"):
        run_what_is_outdated("features")


def test_weights_are_downloaded_inside_an_allocation_and_restored_outside_one(mirror, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    download_everything(mirror, "timm")
    monkeypatch.delenv("SLURM_JOB_ID")
    shutil.rmtree("hub")
    assert "features" in run_what_is_outdated("features")
