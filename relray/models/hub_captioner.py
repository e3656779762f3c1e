"""Hugging Face image-to-text models, such as BLIP and Florence-2, as captioners."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image

from relray.models.folders import from_pretrained
from relray.models.records import Observation
from relray.models.runtime import Runtime

PROMPTS = {"florence2": "<CAPTION>"}  # by model type; the others start from the image alone
MAX_TOKENS = 48


class HubCaptioner:
    """It decodes greedily, so that a caption depends on its own image and on no chance."""

    def __init__(self, folder: Path, runtime: Runtime) -> None:
        self.runtime = runtime
        model = from_pretrained("AutoModelForImageTextToText", folder, dtype=torch.float32)
        self.model = model.to(runtime.device).eval()
        self.processor = from_pretrained("AutoProcessor", folder)
        self.prompt = PROMPTS.get(model.config.model_type)

    def __call__(self, observations: Sequence[Observation]) -> list[tuple[str, float]]:
        if not observations:
            return []
        inputs = self.processor(
            images=[
                Image.fromarray(seen.pixels) for seen in observations if seen.pixels is not None
            ],
            text=self.prompt and [self.prompt] * len(observations),
            return_tensors="pt",
        )
        with self.runtime.computing():
            output = self.model.generate(
                **inputs.to(self.runtime.device),
                do_sample=False,
                num_beams=1,
                max_new_tokens=MAX_TOKENS,
                return_dict_in_generate=True,
                output_logits=True,
            )
        logits = torch.stack(output.logits, dim=1).float()  # [B, T, vocabulary]
        tokens = output.sequences[:, -logits.shape[1] :]
        chosen = logits.log_softmax(-1).gather(2, tokens[..., None])[..., 0]
        tokenizer = self.processor.tokenizer
        is_word = ~torch.isin(tokens, tokens.new_tensor(tokenizer.all_special_ids))
        scores = (chosen.where(is_word, 0).sum(1) / is_word.sum(1)).exp().nan_to_num(0)
        captions = tokenizer.batch_decode(tokens.tolist(), skip_special_tokens=True)
        return list(zip(map(str.strip, captions), scores.tolist(), strict=True))
