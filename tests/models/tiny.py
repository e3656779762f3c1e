"""Hub detectors of the real classes, tiny and random."""

import torch
import transformers


def tiny_hub_detector(folder, family, classes):
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1] * 4, out_features=["stage4"]
    )
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone,
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        num_queries=4,
        id2label=dict(enumerate(classes)),
    )
    transformers.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    processor = getattr(transformers, f"{family}ImageProcessor")
    processor(size={"shortest_edge": 96, "longest_edge": 160}).save_pretrained(folder)
    return folder
