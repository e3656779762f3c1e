"""The tokenizer of a Hugging Face model, loaded without transformers."""

import json
from pathlib import Path

from tokenizers import Tokenizer

from relray.errors import RelrayError


def load_tokenizer(folder: Path) -> Tokenizer:
    """It cuts a text to the model's length, and pads only where the model was trained so."""
    if not (folder / "tokenizer.json").exists():
        raise RelrayError(f"{folder} has no tokenizer.json: copy it there from the hub model.")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    config = json.loads((folder / "config.json").read_bytes())
    siglip = config["model_type"] == "siglip"
    # A config on the hub leaves out what equals its class's default: 64 in SigLIP, 77 in CLIP.
    length = config.get("text_config", config).get("max_position_embeddings", 64 if siglip else 77)
    tokenizer.enable_truncation(min(length, 128))
    tokenizer.no_padding()
    if siglip:  # it reads the last position, which is nearly always padding
        pad = json.loads((folder / "tokenizer_config.json").read_bytes())["pad_token"]
        tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return tokenizer
