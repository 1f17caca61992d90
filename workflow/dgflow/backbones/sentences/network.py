"""A sentence encoder as one network with its tokenizer, and its construction from a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer, normalizers
from torch import Tensor, nn

from dgflow.backbones.configs import read_config
from dgflow.backbones.description import USUAL_MAX_TOKENS, Encoding, Weights
from dgflow.backbones.networks import (
    MAX_LOADING_ERROR_CHARACTERS,
    load_pretrained,
    load_transformers_config,
    read_state_dict,
    reject_missing_weights,
)
from dgflow.backbones.sentences.files import TOKENIZER_FILE, VOCABULARY_FILES, encoder_folder
from dgflow.backbones.sentences.pooling import pool
from dgflow.backbones.sentences.settings import (
    ENCODER_CONFIG,
    TRANSFORMER_CONFIG,
    Layer,
    SentenceSettings,
    check_transformer_config,
    modules_with_layers,
    read_layer,
    read_modules,
    read_pooling,
    read_prefix,
)
from dgflow.backbones.weights import WEIGHTS_NAMES
from dgflow.core.errors import DgflowError

TEXT_FAMILIES = (
    "albert",
    "bert",
    "camembert",
    "deberta",
    "deberta-v2",
    "distilbert",
    "electra",
    "gemma3_text",
    "gpt2",
    "llama",
    "mistral",
    "modernbert",
    "mpnet",
    "mt5",
    "qwen2",
    "qwen3",
    "roberta",
    "t5",
    "xlm-roberta",
)
"""These families are tested. Some others download code as soon as they are built."""

NO_LIMIT = 10**9
"""A tokenizer without a length limit reports a larger number than this."""

LayerWeights = Mapping[str, Tensor]
"""These are a layer's `weight` and `bias`, as far as it has them."""


class TokenizedText(NamedTuple):
    """The numbers of a text's tokens, and whether further ones were cut off."""

    ids: list[int]
    is_cut: bool


class SentenceEncoder(nn.Module):
    """A network that maps tokenized texts to feature vectors.

    Parameters
    ----------
    settings : SentenceSettings
    tokenizer : Tokenizer
        Its own padding and length limit are replaced.
    transformer : nn.Module
        A model from transformers, which gives a vector for each token.
    layer_weights : sequence of mappings
        The weights of each of `settings.layers`.
    """

    def __init__(
        self,
        settings: SentenceSettings,
        tokenizer: Tokenizer,
        transformer: Any,
        layer_weights: Sequence[LayerWeights],
    ) -> None:
        super().__init__()
        self.settings = settings
        self.tokenizer = tokenizer
        self.transformer = transformer
        self.layer_weights = nn.ModuleList(
            nn.ParameterDict({name: tensor.float() for name, tensor in weights.items()})
            for weights in layer_weights
        )
        self._n_known_tokens = transformer.get_input_embeddings().num_embeddings
        self._padding_id = getattr(transformer.config, "pad_token_id", None) or 0

        tokenizer.no_padding()
        tokenizer.no_truncation()
        n_fixed_tokens = len(tokenizer.encode(settings.prefix))
        if settings.max_tokens <= n_fixed_tokens:
            raise ValueError(
                f"a limit of {settings.max_tokens} tokens leaves no room for any text, because "
                f"the prefix and the special tokens take {n_fixed_tokens}"
            )
        self._n_unpooled = 0 if settings.pools_prefix else self._count_prefix_tokens()
        tokenizer.enable_truncation(settings.max_tokens, direction=settings.cut_side)
        self.eval()

    def tokenize(self, text: str) -> TokenizedText:
        """Return the tokens of a text, after its prefix is added and it is cut to the limit."""
        # A Python string may hold half of a surrogate pair, which the tokenizer refuses.
        valid_text = text.encode(errors="replace").decode()
        tokens = self.tokenizer.encode(self.settings.prefix + valid_text)
        # A few tokenizers have special tokens that their network lacks, such as one for images.
        ids = [number for number in tokens.ids if number < self._n_known_tokens]
        # Without special tokens an empty text has none at all, and a transformer needs one.
        return TokenizedText(ids or [self._padding_id], bool(tokens.overflowing))

    def forward(self, texts: Sequence[TokenizedText], mixed_precision: bool = False) -> Tensor:
        """Return the features of a batch, of shape (texts, features) and in float32."""
        device = self.transformer.device
        length = max(len(text.ids) for text in texts)
        padded = [text.ids + [self._padding_id] * (length - len(text.ids)) for text in texts]
        ids = torch.tensor(padded).to(device)
        lengths = torch.tensor([len(text.ids) for text in texts]).to(device)[:, None]
        positions = torch.arange(length, device=device)
        is_token = positions < lengths

        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision):
            outputs = self.transformer(input_ids=ids, attention_mask=is_token.long())
        tokens = outputs.last_hidden_state.float()

        # The last token is always pooled, even if the text is empty and it belongs to the prefix.
        first_pooled = (lengths - 1).clamp(max=self._n_unpooled)
        is_pooled = is_token & (positions >= first_pooled)
        features = torch.cat([pool(tokens, is_pooled, mode) for mode in self.settings.pooling], 1)
        for layer, weights in zip(self.settings.layers, self.layer_weights, strict=True):
            features = _apply_layer(layer, weights, features)
        return features[:, : self.settings.max_width]

    def _count_prefix_tokens(self) -> int:
        """Return the number of tokens that come before a text's own."""
        if not self.settings.prefix:
            return 0
        is_special = self.tokenizer.encode(self.settings.prefix).special_tokens_mask
        return len(is_special) - sum(is_special[-1:])


def _apply_layer(layer: Layer, weights: Any, features: Tensor) -> Tensor:
    if layer.kind == "Normalize":
        return nn.functional.normalize(features)
    weight = weights["weight"]
    bias = weights.get("bias")
    if layer.kind == "LayerNorm":
        return nn.functional.layer_norm(features, weight.shape, weight, bias)
    activation = getattr(nn, layer.activation)()
    return activation(nn.functional.linear(features, weight, bias))


def transformer_class(config: Any) -> Any:
    """Return the class that encodes tokens. Of a model such as T5, that is only the encoder."""
    import transformers

    encoders = transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    mapping = encoders if type(config) in encoders else transformers.MODEL_MAPPING
    return mapping[type(config)]


def load_encoder(encoding: Encoding, weights: Weights, local: Path | None) -> SentenceEncoder:
    """Return a pretrained sentence encoder, on the CPU and in evaluation mode.

    Parameters
    ----------
    encoding : Encoding
        The encoder, and the user's settings that replace its own.
    weights : Weights
        The record of its files.
    local : Path or None
        The user's own folder of those files, if any.
    """
    folder = encoder_folder(encoding, weights, local)
    try:
        return _load_from_folder(encoding, folder)
    except (OSError, ValueError, ImportError, KeyError) as error:
        cause = " ".join(str(error).split())[:MAX_LOADING_ERROR_CHARACTERS]
        name = local or encoding.model
        raise DgflowError(f"the sentence encoder {name} cannot be loaded: {cause}") from error


def _load_from_folder(encoding: Encoding, folder: Path) -> SentenceEncoder:
    modules = read_modules(folder)
    transformer_folder = folder / modules[0].subfolder
    check_transformer_config(transformer_folder / TRANSFORMER_CONFIG)
    declared = read_config(transformer_folder / TRANSFORMER_CONFIG)
    transformer = _load_transformer(encoding, transformer_folder)
    tokenizer = _load_tokenizer(transformer_folder, declared.get("do_lower_case", False))

    pooling, pools_prefix = read_pooling(encoding, folder, modules)
    layer_modules = modules_with_layers(modules)
    own_limit = declared.get("max_seq_length") or tokenizer.model_max_length
    settings = SentenceSettings(
        prefix=read_prefix(encoding, folder),
        max_tokens=_choose_max_tokens(encoding, own_limit, transformer),
        cut_side=tokenizer.truncation_side,
        pooling=pooling,
        pools_prefix=pools_prefix,
        layers=tuple(read_layer(folder, module) for module in layer_modules),
        max_width=read_config(folder / ENCODER_CONFIG).get("truncate_dim"),
    )
    layer_weights = [
        {} if module.kind == "Normalize" else _read_layer_weights(folder / module.subfolder)
        for module in layer_modules
    ]
    return SentenceEncoder(settings, tokenizer.backend_tokenizer, transformer, layer_weights)


def _load_transformer(encoding: Encoding, folder: Path) -> Any:
    config = load_transformers_config(folder)
    if config.model_type not in TEXT_FAMILIES and "unchecked_family" in encoding.checks:
        raise DgflowError(
            f"dgflow has not been tested with the transformers family '{config.model_type}' as a "
            f"sentence encoder. The tested families are {', '.join(TEXT_FAMILIES)}. To try it "
            "anyway, give the backbone `accept: [unchecked_family]`. It can then be compared, but "
            "not exported."
        )
    transformer, loading_info = load_pretrained(transformer_class(config), folder, config=config)
    # Many checkpoints have no pooler, because their features do not use it.
    missing = [name for name in loading_info["missing_keys"] if "pooler" not in name]
    reject_missing_weights(missing, folder)
    return transformer


def _load_tokenizer(folder: Path, lowers_case: bool) -> Any:
    """Return transformers' tokenizer, whose `backend_tokenizer` does all of the work."""
    from transformers import AutoTokenizer

    # Without these files transformers makes an empty tokenizer, to which every word is unknown.
    if not any((folder / name).exists() for name in (TOKENIZER_FILE, *VOCABULARY_FILES)):
        raise ValueError(f"it has no {TOKENIZER_FILE}")
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ValueError(f"its tokenizer is of a kind that cannot be stored as a {TOKENIZER_FILE}")
    if lowers_case:
        backend = tokenizer.backend_tokenizer
        own_steps = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own_steps])
    return tokenizer


def count_positions(transformer: Any) -> int:
    """Return the most tokens that a transformer can take, which is `NO_LIMIT` for some."""
    n_positions = getattr(transformer.config, "max_position_embeddings", None) or NO_LIMIT
    # RoBERTa and its relatives number their positions from just after the padding's.
    table = getattr(getattr(transformer, "embeddings", None), "position_embeddings", None)
    padding_position = getattr(table, "padding_idx", None)
    return n_positions if padding_position is None else n_positions - padding_position - 1


def _choose_max_tokens(encoding: Encoding, own_limit: int, transformer: Any) -> int:
    n_positions = count_positions(transformer)
    if encoding.max_tokens is None:
        limit = min(own_limit, n_positions)
        return limit if limit < NO_LIMIT else USUAL_MAX_TOKENS
    if encoding.max_tokens > n_positions:
        raise ValueError(f"it takes at most {n_positions} tokens, so lower its `max_tokens`")
    return encoding.max_tokens


def _read_layer_weights(folder: Path) -> LayerWeights:
    for name in WEIGHTS_NAMES:
        if (folder / name).exists():
            # The names are those such as "linear.weight" and "norm.bias".
            state_dict = read_state_dict(folder / name)
            return {key.rpartition(".")[2]: tensor for key, tensor in state_dict.items()}
    raise ValueError(f"{folder} has no {' or '.join(WEIGHTS_NAMES)}")
