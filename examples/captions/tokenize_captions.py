"""Reads images with captions, and tokenizes the captions in a Python stage.

usage: tokenize_captions.py FILES TOKENIZER_JSON
"""

import sys
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import headrace

CONTEXT_LENGTH = 77


def create_loader(files: str, tokenizer_path: str, batch_size: int = 32) -> headrace.Loader:
    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.enable_truncation(CONTEXT_LENGTH)
    tokenizer.enable_padding(length=CONTEXT_LENGTH)

    def tokenize(sample: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        encoding = tokenizer.encode(sample["caption"].decode())
        return sample | {
            "input_ids": np.array(encoding.ids, np.int64),
            "attention_mask": np.array(encoding.attention_mask, np.int64),
        }

    return headrace.Loader(
        pipeline="image_text", mode="train", files=files, batch_size=batch_size, stages=[tokenize]
    )


if __name__ == "__main__":
    with create_loader(sys.argv[1], sys.argv[2]) as loader:
        for name, array in next(iter(loader)).items():
            print(name, array.dtype, array.shape)
