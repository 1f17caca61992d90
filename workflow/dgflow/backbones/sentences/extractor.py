"""Runs a sentence encoder over many texts, in batches of similar length and on several threads."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from dgflow.backbones.encoder import OnProgress
from dgflow.backbones.extractor import MEMORY_REMEDY, join_features, thread_pool
from dgflow.backbones.probe import PROBE_TEXT
from dgflow.backbones.sentences.network import SentenceEncoder, TokenizedText
from dgflow.core.gpu_memory import within_gpu_memory
from dgflow.core.gpus import BoundedWait

# A CPU is fastest with small batches, because they stay in its cache.
TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 32_768}


class TextExtractor:
    """A function from texts to their features, which both extraction and prediction use.

    On a CPU each thread runs whole batches, so the features do not depend on the number of threads.

    Parameters
    ----------
    encoder : SentenceEncoder
        The network, which is moved to the device.
    device : str
        Either "cpu" or "cuda".
    threads : int
    batch_size : int, optional
        The most texts in a batch. Their tokens never exceed the device's `TOKENS_PER_BATCH`,
        unless one text alone does.
    precision : str, optional
        Either "float32", or "bfloat16" for mixed precision.
    """

    def __init__(
        self,
        encoder: SentenceEncoder,
        device: str,
        threads: int,
        batch_size: int | None = None,
        precision: str = "float32",
    ) -> None:
        within_gpu_memory(
            work=partial(encoder.to, device),
            failure=f"the GPU has too little memory for the backbone. {MEMORY_REMEDY}",
        )
        self.encoder = encoder
        self._threads = threads if device == "cpu" else 1
        self._batch_size = batch_size
        self._mixed_precision = precision == "bfloat16"
        self._tokens_per_batch = TOKENS_PER_BATCH[device]
        # This is lowered whenever the GPU runs out of memory.
        self._tokens_per_forward = self._tokens_per_batch
        self._wait_for_gpu = BoundedWait()

    def __call__(
        self, texts: Sequence[TokenizedText], advance: OnProgress = lambda count: None
    ) -> NDArray[np.float32]:
        """Return the features of some texts in their order, and report each batch's size."""
        order = np.argsort([-len(text.ids) for text in texts], kind="stable")
        longest_first = [texts[row] for row in order]
        batches = _in_batches(longest_first, self._tokens_per_batch, self._batch_size)

        finished = []
        workers = thread_pool(self._threads)
        try:
            forward = partial(self._forward_within_memory, mixed_precision=self._mixed_precision)
            for features in workers.map(forward, batches):
                finished.append(features)
                advance(len(features))
        finally:
            workers.shutdown(cancel_futures=True)
        return np.concatenate(finished)[np.argsort(order)]

    def probe_features(self) -> NDArray[np.float32]:
        """Return all the features of `PROBE_TEXT`, whose number is the encoder's width."""
        # The probe is always in float32, because the noise of bfloat16 would hide real differences.
        tokens = self.encoder.tokenize(PROBE_TEXT)
        return self._forward_within_memory([tokens], mixed_precision=False)[0]

    def _forward_within_memory(
        self, batch: Sequence[TokenizedText], mixed_precision: bool
    ) -> NDArray[np.float32]:
        """Return a batch's features, retrying in smaller parts if the GPU runs out of memory."""
        return within_gpu_memory(
            work=partial(self._forward, batch, mixed_precision),
            failure=(
                f"the GPU is out of memory even for one text. {MEMORY_REMEDY} Lowering the "
                "backbone's `max_tokens` also saves memory."
            ),
            use_less_memory=partial(self._halve_forward_passes, batch),
            wait=self._wait_for_gpu,
        )

    def _halve_forward_passes(self, batch: Sequence[TokenizedText]) -> bool:
        """Halve the tokens in a forward pass, and return False if it has one text already."""
        length = len(batch[0].ids)
        n_texts = min(len(batch), self._tokens_per_forward // length)
        if n_texts <= 1:
            # If the job now waits for other programs to leave, it starts afresh afterwards.
            self._tokens_per_forward = self._tokens_per_batch
            return False
        self._tokens_per_forward = n_texts // 2 * length
        print(
            f"Out of GPU memory; continuing with batches of {self._tokens_per_forward:,} tokens",
            file=sys.stderr,
        )
        return True

    @torch.inference_mode()
    def _forward(
        self, batch: Sequence[TokenizedText], mixed_precision: bool
    ) -> NDArray[np.float32]:
        parts = _in_batches(batch, self._tokens_per_forward, batch_size=None)
        return join_features([self.encoder(part, mixed_precision) for part in parts])


def _in_batches(
    longest_first: Sequence[TokenizedText], n_tokens: int, batch_size: int | None
) -> Iterator[Sequence[TokenizedText]]:
    """Yield consecutive texts that have about `n_tokens` tokens once they are padded."""
    start = 0
    while start < len(longest_first):
        n_texts = max(1, n_tokens // len(longest_first[start].ids))
        n_texts = min(n_texts, batch_size or n_texts)
        yield longest_first[start : start + n_texts]
        start += n_texts
