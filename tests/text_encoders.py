"""Tiny sentence encoders with random weights, in folders as sentence-transformers saves them."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WIDTH = 16
WORDS = ["good", "great", "fine", "bad", "awful", "poor", "the", "was", "query"]
SPECIAL_TOKENS = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<u>"}
LETTERS = [*string.ascii_letters, *(f"##{letter}" for letter in string.ascii_letters)]
VOCABULARY = [*SPECIAL_TOKENS.values(), *WORDS, *LETTERS]

# The families have different names for their sizes, and each takes those that it knows.
SIZES = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": WIDTH,
    "embedding_size": WIDTH,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "d_kv": 8,
    "intermediate_size": 32,
    "hidden_dim": 32,
    "d_ff": 32,
    "max_position_embeddings": 64,
    "initializer_range": 0.2,
    "bos_token_id": 0,
    "cls_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
    "sep_token_id": 2,
}


def save_transformer(folder, family="bert", seed=0):
    """Saves a plain transformers model with a tokenizer that tells capitals from small letters."""
    config_class = transformers.CONFIG_MAPPING[family]
    defaults = config_class()
    config = config_class(**{name: SIZES[name] for name in SIZES if hasattr(defaults, name)})
    is_t5 = family.endswith("t5")
    auto_class = transformers.AutoModelForTextEncoding if is_t5 else transformers.AutoModel
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        auto_class.from_config(config).save_pretrained(folder)

    numbers = {token: number for number, token in enumerate(VOCABULARY)}
    backend = Tokenizer(models.WordPiece(numbers, unk_token="<u>"))
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("</s>", 2), ("<s>", 0))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **SPECIAL_TOKENS)
    tokenizer.save_pretrained(folder)
    return folder


def save_encoder(folder, modules=("Normalize",), pooling=None, max_tokens=24, seed=0):
    """Saves a BERT with the files of an encoder. Further modules are only listed."""
    save_transformer(folder, seed=seed)
    entries = []
    for number, kind in enumerate(["Transformer", "Pooling", *modules]):
        full_name = kind if "." in kind else f"sentence_transformers.models.{kind}"
        path = f"{number}_{kind}" if number else ""
        entries.append({"idx": number, "name": str(number), "path": path, "type": full_name})
    write_json(folder / "modules.json", entries)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": max_tokens})
    pooling = pooling or {"pooling_mode_mean_tokens": True}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": WIDTH, **pooling})
    return folder


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))
