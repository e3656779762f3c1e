"""Stock DETR, detection alone, in the ways that a user would write it.

Each function takes a folder of photos, and gives for each the time at which it was finished and
what was found. Daft is no dependency of relray: `pip install daft`.
"""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

MODEL = "facebook/detr-resnet-50"
CORES = len(os.sched_getaffinity(0))
Row = dict[str, Any]  # path, finished, labels, scores and boxes


class StockDetr:
    def __init__(self, threads: int, bf16: bool = False) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.torch, self.bf16 = torch, bf16
        self.processor = transformers.AutoImageProcessor.from_pretrained(MODEL)
        self.model = transformers.AutoModelForObjectDetection.from_pretrained(MODEL)
        if bf16:
            self.model.to(memory_format=torch.channels_last)

    def find(self, path: str, image: Image.Image) -> Row:
        """One photo a call: on a CPU, batches only add padding."""
        torch = self.torch
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=self.bf16):
            output = self.model(**self.processor(image, return_tensors="pt"))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        [found] = self.processor.post_process_object_detection(output, 0, [image.size[::-1]])
        return {
            "path": path,
            "finished": time.time(),
            "labels": [self.model.config.id2label[label] for label in found["labels"].tolist()],
            "scores": found["scores"].tolist(),
            "boxes": found["boxes"].flatten().tolist(),
        }


def plain_loop(folder: Path, bf16: bool = False) -> list[Row]:
    detr = StockDetr(CORES, bf16)
    return [detr.find(str(p), Image.open(p).convert("RGB")) for p in sorted(folder.iterdir())]


def bf16_loop(folder: Path) -> list[Row]:
    return plain_loop(folder, bf16=True)


def ray_tutorial(folder: Path) -> list[Row]:
    """`read_images`, `map_batches` and `write_parquet`, with an actor for each core."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    import ray

    from relray.cluster.session import connect

    class Detect(StockDetr):
        def __call__(self, batch: dict[str, np.ndarray]) -> pa.Table:
            images = map(Image.fromarray, batch["image"])
            return pa.Table.from_pylist(list(map(self.find, map(str, batch["path"]), images)))

    with connect(), tempfile.TemporaryDirectory() as output:
        images = ray.data.read_images(str(folder), mode="RGB", include_paths=True)
        images.map_batches(
            Detect,
            batch_size=4,
            fn_constructor_args=[1],
            compute=ray.data.ActorPoolStrategy(size=CORES),
            num_cpus=0.4,  # or the actors would leave no CPU for reading and writing
        ).write_parquet(output)
        return pq.read_table(output).to_pylist()


def daft_udf(folder: Path) -> list[Row]:
    os.environ.update(DAFT_ANALYTICS_ENABLED="0", DO_NOT_TRACK="1", DAFT_PROGRESS_BAR="0")
    import daft

    @daft.cls(max_concurrency=1)
    class Detect(StockDetr):
        @daft.method(return_dtype=daft.DataType.python())
        def detect(self, path: str) -> Row:
            return self.find(path, Image.open(path).convert("RGB"))

    paths = daft.from_pydict({"path": sorted(map(str, folder.iterdir()))})
    return paths.select(Detect(CORES).detect(paths["path"]).alias("row")).to_pydict()["row"]
