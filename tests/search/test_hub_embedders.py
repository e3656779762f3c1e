"""CLIP and SigLIP, tiny and random: relray must rank as transformers itself would."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import relray
from relray import RelrayError
from relray.imaging.decode import decode
from relray.models.embedder import load_embedder
from relray.models.model_set import ModelSet
from relray.models.runtime import Runtime
from relray.settings import Settings
from relray.tables.output import Output
from tests import made_up

WORDS = ["<unk>", "<s>", "<pad>", "</s>", "a", "red", "blue", "dog", "on", "sofa", "kite"]
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def save_tiny(family, folder):
    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 3)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    special = {"bos_token_id": 1, "pad_token_id": 2, "eos_token_id": 3}
    config = getattr(transformers, f"{family}Config")(
        text_config={**LAYERS, **special, "vocab_size": len(WORDS), "max_position_embeddings": 12},
        vision_config={**LAYERS, "image_size": 32, "patch_size": 16},
    )
    model = getattr(transformers, f"{family}Model")(config).eval()
    square = {"height": 32, "width": 32}
    sizes = (
        {"size": {"shortest_edge": 32}, "crop_size": square}
        if family == "CLIP"
        else {"size": square}
    )
    processor = getattr(transformers, f"{family}ImageProcessor")(**sizes)
    for part in (model, tokenizer, processor):
        part.save_pretrained(folder)
    return model, tokenizer, processor


@pytest.mark.parametrize(("family", "padding"), [("CLIP", False), ("Siglip", "max_length")])
def test_an_output_is_searched_with_its_own_embedder(family, padding, tmp_path):
    model, tokenizer, processor = save_tiny(family, tmp_path / "model")
    rng, files = np.random.default_rng(0), [tmp_path / f"{n}.png" for n in range(5)]
    for file in files:
        Image.fromarray(rng.integers(0, 256, (2, 2, 3), np.uint8)).resize((96, 96)).save(file)
    settings = Settings(tasks=("embeddings",), embedder=str(tmp_path / "model"))
    chosen = ModelSet.resolve(settings)
    prepared = [chosen.prepare(str(file), decode(file.read_bytes())) for file in files]
    found = chosen.load(Runtime(precision="fp32"))(prepared)
    rows = [made_up.result(str(file), **row) for file, row in zip(files, found, strict=True)]
    output = made_up.write_output(
        tmp_path / "out", rows, settings=asdict(settings), models=chosen.record
    )
    chosen.store(Output(output).models)
    (tmp_path / "model").rename(tmp_path / "gone")

    pixels = processor([Image.open(file) for file in files], return_tensors="pt")["pixel_values"]
    with relray.open(output) as library, torch.no_grad():
        for text in ("kite", "a red dog on a blue sofa", "a dog " * 20):
            ids = tokenizer([text], padding=padding, truncation=True, max_length=12)["input_ids"]
            theirs = model(input_ids=torch.tensor(ids), pixel_values=pixels)
            ours = library.search(text.upper()).sort_by("uri")["score"].to_numpy()
            np.testing.assert_allclose(ours, theirs.image_embeds @ theirs.text_embeds[0], atol=0.02)

        copy = tmp_path / "copy.png"
        copy.write_bytes(files[3].read_bytes())
        for image in (copy, copy.read_bytes()):
            assert library.search(like=image)["uri"][0].as_py() == str(files[3])
        for image in (tmp_path / "missing.png", b"no image"):
            with pytest.raises(RelrayError, match="Cannot read"):
                library.search(like=image)


def test_a_model_that_could_not_be_searched_is_refused_before_the_run(tmp_path):
    save_tiny("CLIP", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(RelrayError, match=r"no tokenizer\.json"):
        load_embedder(tmp_path, Runtime())
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(RelrayError, match="bert model, which is no embedder"):
        load_embedder(tmp_path, Runtime())
