"""Sentence encoders give sentence-transformers' features, also from a model's file or on a GPU."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as reference_modules
from transformers import AutoModel
from transformers.utils.logging import is_progress_bar_enabled

from dgflow.backbones.description import OWN_POOLING, Encoding, Origin
from dgflow.backbones.hub import downloads_allowed
from dgflow.backbones.sentences.extractor import TextExtractor
from dgflow.backbones.sentences.files import fetch_encoder
from dgflow.backbones.sentences.network import TEXT_FAMILIES, load_encoder
from dgflow.backbones.sentences.portable import pack_encoder, unpack_encoder
from dgflow.core.errors import DgflowError
from fake_gpu import fake_gpu
from text_encoders import WIDTH, save_encoder, save_transformer, write_json

LIBRARY = "sentence_transformers"
LOCAL = Encoding(LIBRARY, local=True, pooling=OWN_POOLING, checks=("unchecked_family",))
ORIGIN = Origin(LIBRARY, "", "", "main")
TEXTS = ["the Film was GOOD", "bad", "", " Café, 東京 😀\n", "the plot was awful but fine " * 3]


def load(folder, **overrides):
    return load_encoder(replace(LOCAL, **overrides), fetch_encoder(ORIGIN, folder), folder)


def pack(folder, **overrides):
    """Returns the options and arrays as they come back from a model's file."""
    encoding = replace(LOCAL, **overrides)
    options, arrays = pack_encoder(encoding, fetch_encoder(ORIGIN, folder), folder)
    return json.loads(json.dumps(options)), {name: array.copy() for name, array in arrays.items()}


def embed(encoder, texts=TEXTS, device="cpu", threads=1, **options):
    extractor = TextExtractor(encoder, device, threads, **options)
    return extractor([encoder.tokenize(text) for text in texts])


def assert_matches_reference(folder, texts=TEXTS):
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts)
    np.testing.assert_allclose(embed(load(folder), texts), expected, atol=1e-5)
    unpacked = unpack_encoder(*pack(folder), Path("model.npz"))
    np.testing.assert_allclose(embed(unpacked, texts), expected, atol=1e-5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def packed(folder):
    return pack(folder)


@pytest.mark.parametrize(
    ("name", "prompt", "limit"), [("minilm", "", 256), ("e5_small", "query: ", 512)]
)
def test_the_catalogues_encoders_match_sentence_transformers(name, prompt, limit):
    config = yaml.safe_load((Path(__file__).parents[2] / "config.yaml").read_text())
    entry = config["backbones"][name]
    weights = fetch_encoder(replace(ORIGIN, model=entry["model"]), None)
    with downloads_allowed(False):
        encoder = load_encoder(Encoding(pooling=OWN_POOLING, **entry), weights, None)

    texts = [*TEXTS, "It was long. " * 100 + "Then it ended badly. " * 40]
    expected = SentenceTransformer(entry["model"], device="cpu").encode(
        texts, prompt=prompt, batch_size=1
    )
    np.testing.assert_allclose(embed(encoder, texts), expected, atol=1e-5)
    assert encoder.settings.max_tokens == limit
    assert [encoder.tokenize(text).is_cut for text in texts] == [False] * len(TEXTS) + [True]


@pytest.mark.parametrize("family", TEXT_FAMILIES)
def test_a_plain_model_of_each_family_matches(tmp_path, family):
    assert_matches_reference(save_transformer(tmp_path, family))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_matches_with_a_default_prompt(tmp_path, include_prompt):
    modes = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
    save_encoder(tmp_path, [], {"pooling_mode": modes, "include_prompt": include_prompt})
    prompts = {"prompts": {"query": "query: ", "other": "the "}, "default_prompt_name": "query"}
    write_json(tmp_path / "config_sentence_transformers.json", prompts)
    assert_matches_reference(tmp_path)


def test_older_files_with_pooling_flags_and_lower_case_match(tmp_path):
    flags = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": True}
    save_encoder(tmp_path, pooling=flags)
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": 9, "do_lower_case": True})
    assert_matches_reference(tmp_path)


def test_further_modules_match_as_sentence_transformers_saves_them(tmp_path):
    layer_norm = reference_modules.LayerNorm(12)
    torch.nn.init.normal_(layer_norm.norm.weight)
    modules = [
        reference_modules.Transformer(str(save_transformer(tmp_path / "plain")), max_seq_length=20),
        reference_modules.Pooling(WIDTH, "cls"),
        reference_modules.Dense(WIDTH, 12),
        reference_modules.Dropout(0.5),
        layer_norm,
        reference_modules.Dense(12, 10, bias=False, activation_function=torch.nn.Identity()),
        reference_modules.Normalize(),
    ]
    model = SentenceTransformer(modules=modules, device="cpu", truncate_dim=8)
    model.save(str(tmp_path / "saved"), create_model_card=False)
    assert_matches_reference(tmp_path / "saved")
    assert embed(load(tmp_path / "saved")).shape == (len(TEXTS), 8)


def test_loading_hides_only_its_own_progress_bar(folder, capsys):
    capsys.readouterr()
    load(folder)
    assert "Loading weights" not in capsys.readouterr().err

    AutoModel.from_pretrained(folder)
    assert ("Loading weights" in capsys.readouterr().err) == is_progress_bar_enabled()


def test_the_entry_overrides_the_files(folder):
    reference = SentenceTransformer(str(folder), device="cpu")
    reference.max_seq_length = 8
    reference[1] = reference_modules.Pooling(WIDTH, "max")
    encoder = load(folder, prefix="query: ", max_tokens=8, pooling="max")
    np.testing.assert_allclose(embed(encoder), reference.encode(TEXTS, prompt="query: "), atol=1e-5)


def test_a_text_is_cut_only_beyond_the_limit(folder):
    encoder = load(folder, max_tokens=5)
    assert not encoder.tokenize("good good good").is_cut
    assert encoder.tokenize("good good good bad") == (encoder.tokenize("good good good").ids, True)


def test_half_of_a_surrogate_pair_is_read_as_an_unknown_character(folder):
    encoder = load(folder)
    assert encoder.tokenize("good \ud83d") == encoder.tokenize("good ?")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"max_tokens": 65}, "at most 64 tokens"), ({"max_tokens": 2}, "no room for any text")],
)
def test_an_impossible_limit_is_refused(folder, overrides, message):
    with pytest.raises(DgflowError, match=message):
        load(folder, **overrides)


@pytest.mark.parametrize("module", ["LSTM", "own_code.Normalize"])
def test_other_modules_are_refused(tmp_path, module):
    with pytest.raises(DgflowError, match=f"lists the modules Transformer, Pooling, {module}"):
        load(save_encoder(tmp_path, [module]))


def test_an_activation_from_elsewhere_is_refused(tmp_path):
    save_encoder(tmp_path, ["Dense"])
    write_json(tmp_path / "2_Dense/config.json", {"activation_function": "own_code.Tanh"})
    with pytest.raises(DgflowError, match="activation_function"):
        load(tmp_path)


def test_a_models_own_code_is_not_run(tmp_path):
    save_encoder(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Net"}}
    write_json(tmp_path / "config.json", config)
    with pytest.raises(DgflowError, match="custom code"):
        load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    (save_encoder(tmp_path) / "tokenizer.json").unlink()
    with pytest.raises(DgflowError, match=r"no tokenizer\.json"):
        load(tmp_path)


def test_an_unchecked_family_runs_only_if_accepted_and_is_not_exported(tmp_path):
    save_transformer(tmp_path, "ernie")
    with pytest.raises(DgflowError, match="unchecked_family"):
        load(tmp_path)
    assert embed(load(tmp_path, checks=())).shape == (len(TEXTS), WIDTH)
    with pytest.raises(DgflowError, match="cannot be saved"):
        pack(tmp_path, checks=())


def test_a_change_in_a_modules_folder_is_noticed(tmp_path):
    weights = fetch_encoder(ORIGIN, save_encoder(tmp_path))
    write_json(tmp_path / "1_Pooling/config.json", {"pooling_mode": "max"})
    with pytest.raises(DgflowError, match="SHA-256"):
        load_encoder(LOCAL, weights, tmp_path)


@pytest.mark.parametrize(
    ("part", "name", "value", "message"),
    [
        ("transformer", "model_type", "rwkv", "'rwkv'"),
        ("transformer", "hidden_size", 4096, "its architecture needs"),
        ("transformer", "hidden_act", "owner/repository", "may not be"),
        ("settings", "layers", [{"kind": "Dense", "activation": "Module"}], "activation"),
        ("settings", "layers", [{"kind": "Dense"}], "lacks the array weight"),
        ("settings", "pooling", [], "one or more different modes"),
        ("settings", "max_tokens", 65, "more than its network can take"),
    ],
)
def test_a_stored_encoder_with_a_wrong_option_is_refused(packed, part, name, value, message):
    options = deepcopy(packed[0])
    options[part][name] = value
    with pytest.raises(DgflowError, match=message):
        unpack_encoder(options, packed[1], Path("model.npz"))


def test_a_stored_encoder_with_wrong_arrays_is_refused(packed):
    options, arrays = packed
    for changes, message in [
        ({"tokenizer": arrays["tokenizer"][:100]}, "Cannot instantiate Tokenizer"),
        ({"extra": np.zeros(1)}, "unexpected array extra"),
    ]:
        with pytest.raises(DgflowError, match=message):
            unpack_encoder(options, arrays | changes, Path("model.npz"))


def test_features_do_not_depend_on_the_threads(folder):
    encoder = load(folder)
    alone = embed(encoder, batch_size=2)
    np.testing.assert_array_equal(embed(encoder, threads=3, batch_size=2), alone)


def test_bfloat16_changes_the_features_only_slightly(folder):
    encoder = load(folder)
    assert 0 < np.abs(embed(encoder, precision="bfloat16") - embed(encoder)).max() < 0.02


def test_a_gpu_gives_the_same_features_even_if_its_memory_runs_out(folder, capsys):
    texts = TEXTS * 8
    expected = embed(load(folder), texts)
    encoder = load(folder)
    with fake_gpu() as gpu:
        np.testing.assert_allclose(embed(encoder, texts, "cuda"), expected, atol=1e-5)
        assert "Out of GPU memory" not in capsys.readouterr().err

        gpu.total = gpu.allocated + (gpu.peak - gpu.allocated) / 3
        np.testing.assert_allclose(embed(encoder, texts, "cuda"), expected, atol=1e-5)
        assert "Out of GPU memory" in capsys.readouterr().err

        gpu.total = gpu.allocated + 100
        with pytest.raises(DgflowError, match="even for one text"):
            embed(encoder, texts, "cuda")
