import numpy as np
import pytest
import torch

from relray.errors import RelrayError
from relray.models.captioner import load_captioner
from relray.models.records import Observation
from relray.models.runtime import Runtime

WORDS = ["dog", "cat", "runs", "sleeps", "red", "blue", "big", "small"]
SIZE = {"height": 32, "width": 32}


def blip():
    import transformers as hf

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = hf.BertTokenizer(vocab={token: n for n, token in enumerate(tokens)})
    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    layers |= {"num_attention_heads": 2}
    config = hf.BlipConfig(
        text_config=layers | {"vocab_size": len(tokens), "bos_token_id": 2, "sep_token_id": 3},
        vision_config=layers | {"image_size": 32, "patch_size": 16},
    )
    processor = hf.BlipProcessor(hf.BlipImageProcessor(size=SIZE), tokenizer)
    return hf.BlipForConditionalGeneration(config), processor


def florence():
    import transformers as hf

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<image>", *(f"Ġ{w}" for w in WORDS)]
    tokenizer = hf.BartTokenizer(
        vocab={token: n for n, token in enumerate(tokens)},
        merges=[],
        extra_special_tokens={"image_token": "<image>"},
    )
    text = {"model_type": "bart", "vocab_size": len(tokens), "d_model": 16}
    for side in ("encoder", "decoder"):
        text |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
    vision = {"depths": [1], "embed_dim": [16], "num_heads": [2], "num_groups": [2]}
    vision |= {"patch_size": [16], "patch_stride": [16], "patch_padding": [0]}
    vision |= {"patch_prenorm": [False], "window_size": 2, "projection_dim": 16}
    config = hf.Florence2Config(text_config=text, vision_config=vision, image_token_id=5)
    images = hf.CLIPImageProcessor(size=SIZE, do_center_crop=False)
    images.image_seq_length = 5
    return hf.Florence2ForConditionalGeneration(config), hf.Florence2Processor(images, tokenizer)


@pytest.mark.parametrize("make", [blip, florence])
def test_each_caption_depends_on_its_own_image_alone(make, tmp_path):
    model, processor = make()
    torch.manual_seed(1)
    for weight in model.parameters():  # large enough for the pixels to sway the words
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.5)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    captioner = load_captioner(tmp_path, Runtime(precision="fp32"))

    rng = np.random.default_rng(0)
    shapes = [(40, 60, 3), (3, 50, 3), (64, 32, 3), (20, 20, 3)]
    seen = [Observation(pixels=rng.integers(256, size=shape, dtype=np.uint8)) for shape in shapes]
    together, alone = captioner(seen), [captioner([one])[0] for one in seen]
    assert together == [(text, pytest.approx(score, rel=1e-3)) for text, score in alone]
    assert len(set(together)) > 1
    assert set() < {word for caption, _ in together for word in caption.split()} <= set(WORDS)
    assert all(0 <= score <= 1 for _, score in together)


def test_another_kind_of_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(RelrayError, match="does not load"):
        load_captioner(tmp_path, Runtime())
