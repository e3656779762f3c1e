"""Other detectors, tiny and random: relray must find what transformers' post-processing finds."""

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers

from relray.errors import RelrayError
from relray.models.detector import load_detector
from relray.models.runtime import Runtime
from tests.models.tiny import tiny_hub_detector

FP32 = Runtime(precision="fp32")
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def assert_same_best(found, theirs, names, size):
    best = theirs["scores"].argmax()
    assert found.labels[0] == names[theirs["labels"][best]]
    assert found.scores[0] == pytest.approx(theirs["scores"][best].item(), abs=1e-4)
    assert found.boxes[0] == pytest.approx(theirs["boxes"][best].numpy().clip(0, size * 2), abs=0.1)


def tiny_rt_detr(folder, classes):
    torch.manual_seed(0)
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone,
        encoder_in_channels=[8, 16, 16],
        encoder_hidden_dim=32,
        encoder_ffn_dim=32,
        d_model=32,
        decoder_in_channels=[32] * 3,
        decoder_ffn_dim=32,
        decoder_layers=2,
        num_queries=6,
        id2label=dict(enumerate(classes)),
    )
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    transformers.RTDetrImageProcessor(size={"height": 96, "width": 96}).save_pretrained(folder)


@pytest.mark.parametrize("family", ["Detr", "RTDetrV2"])  # softmax, and sigmoid on a fixed square
@torch.inference_mode()
def test_fixed_classes(tmp_path, samples, family):
    classes, photo = ["fox", "owl", "elk"], samples["coffee"].resize((128, 96))
    if family == "Detr":
        tiny_hub_detector(tmp_path, family, classes)
    else:
        tiny_rt_detr(tmp_path, classes)
    [found] = load_detector(tmp_path, FP32).detect([photo])

    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    model = transformers.AutoModelForObjectDetection.from_pretrained(tmp_path)
    output = model(**processor(photo, return_tensors="pt"))
    [theirs] = processor.post_process_object_detection(output, 0, [(96, 128)])
    assert_same_best(found, theirs, classes, photo.size)
    with pytest.raises(RelrayError, match="--labels needs an open-vocabulary"):
        load_detector(tmp_path, FP32, labels=["fox"])


@torch.inference_mode()
def test_owlv2_looks_for_the_users_labels(tmp_path, samples):
    torch.manual_seed(0)
    vocabulary = ["<pad>", "a", "photo", "of", "fox", "owl"]
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(vocabulary)}, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    config = transformers.Owlv2Config(
        text_config={**LAYERS, "vocab_size": 6, "max_position_embeddings": 8},
        vision_config={**LAYERS, "image_size": 64, "patch_size": 16},
        projection_dim=16,
    )
    model = transformers.Owlv2ForObjectDetection(config).eval()
    for parameter in model.parameters():  # as initialised, its sigmoids are all 0 or 1
        parameter.normal_(std=0.2)
    processor = transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64})
    for part in (tokenizer, model, processor):
        part.save_pretrained(tmp_path)
    labels, photo = ["fox", "owl"], samples["coffee"].resize((96, 64))
    [found] = load_detector(tmp_path, FP32, labels=labels).detect([photo])

    prompts = tokenizer([f"a photo of a {x}" for x in labels], return_tensors="pt")
    output = model(prompts.input_ids, **processor(np.array(photo), return_tensors="pt"))
    [theirs] = processor.post_process_object_detection(output, 0, [(96, 96)])
    assert_same_best(found, theirs, labels, photo.size)
    with pytest.raises(RelrayError, match="needs --labels"):
        load_detector(tmp_path, FP32)
