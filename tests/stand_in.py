"""A stand-in for the models, for tests and benchmarks of everything around them.

In a test: `monkeypatch.setattr("relray.pipeline.job.ModelSet", StandIn)`.
As a command: `python -m tests.stand_in run SOURCE OUTPUT`. `STAND_IN_SECONDS` is what it sleeps
for each image. What it finds depends on the image's name and pixels alone, and some names have
more effects:

    kills-decoder, kills-model   that worker dies, every time
    kills-once                   the model worker dies the first time
    raises                       the models raise
"""

import io
import json
import os
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from relray.errors import RelrayError
from relray.settings import Settings

COLUMNS = ("objects", "relationships", "caption", "caption_score", "embedding")


@dataclass(frozen=True)
class StandIn:
    settings: Settings
    record: dict
    folders: dict
    seconds: float
    diary: str | None  # `STAND_IN_DIARY`: a folder where each worker says what and where it is
    decode_side = 32

    @classmethod
    def resolve(cls, settings, mirror=None):
        weights = os.environ.get("STAND_IN_WEIGHTS")
        return cls(
            settings,
            {},
            {"detector": Path(weights)} if weights else {},
            float(os.environ.get("STAND_IN_SECONDS", 0)),
            os.environ.get("STAND_IN_DIARY"),
        )

    @classmethod
    def restore(cls, settings, record, stored, mirror=None):
        return cls.resolve(settings)

    def store(self, stored):
        pass

    def labels_without_vectors(self):
        return []

    def prepare(self, uri, picture):
        self.sign("decoder")
        name = uri.rpartition("/")[2]
        if "kills-decoder" in name:
            os.kill(os.getpid(), signal.SIGKILL)
        return name, picture.image.getpixel((0, 0))

    def load(self, runtime):
        if self.settings.detector == "no/weights":
            raise RelrayError("no/weights has no weights: name another detector.")
        self.sign("model", device=runtime.device)
        return Analyzer(self)

    def sign(self, role, **more):
        if self.diary and not (page := Path(self.diary, f"{role}-{os.getpid()}.json")).exists():
            import ray

            facts = {
                "pid": os.getpid(),
                "node": ray.get_runtime_context().get_node_id(),
                "torch": "torch" in sys.modules,
                "weights": {str(path): path.read_text() for path in self.weight_files()},
            }
            page.with_suffix(".part").write_text(json.dumps(facts | more))
            page.with_suffix(".part").rename(page)

    def weight_files(self):
        return [path for folder in self.folders.values() for path in folder.iterdir()]


class Analyzer:
    precision = "fp32"

    def __init__(self, models):
        self.models = models
        self.seconds = Counter()

    def __call__(self, batch):
        began = time.perf_counter()
        time.sleep(self.models.seconds * len(batch))
        found = [self.find(name, colour) for name, colour in batch]
        self.seconds["detector"] += time.perf_counter() - began
        return found

    def find(self, name, colour):
        from tests.made_up import result

        if "kills-once" in name and not (mark := Path(self.models.diary, name)).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if "kills-model" in name:
            os.kill(os.getpid(), signal.SIGKILL)
        if "raises" in name:
            raise ValueError("no good")
        made_up = result(name, str(colour))
        return {column: made_up[column] for column in COLUMNS}


def png(number):
    """A small image, which differs from those of other numbers."""
    file = io.BytesIO()
    Image.new("RGB", (8, 6), (number % 256, number // 256 % 256, 7)).save(file, "PNG")
    return file.getvalue()


def read_diary(folder, role):
    return [json.loads(page.read_text()) for page in Path(folder).glob(f"{role}-*.json")]


def install():
    from relray.pipeline import job

    job.ModelSet = StandIn
    if seconds := os.environ.get("STAND_IN_COMMIT_SECONDS"):
        from relray.pipeline import process

        process.COMMIT_SECONDS = float(seconds)


if __name__ == "__main__":
    from relray.cli import main
    from tests import stand_in  # by its importable name, which is how the workers find it

    stand_in.install()
    main()
