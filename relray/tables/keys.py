"""A key is an `image_id` as 16 bytes: what is held in memory about millions of images."""

import numpy as np
import pyarrow as pa

KEY = np.dtype("S16")


def keys_of(image_ids: list[str]) -> np.ndarray:
    return np.frombuffer(bytes.fromhex("".join(image_ids)), KEY)


def keys_in(rows: pa.Table | pa.RecordBatch) -> np.ndarray:
    return keys_of(rows["image_id"].to_pylist())


def sorted_keys(arrays: list[np.ndarray]) -> np.ndarray:
    keys = np.concatenate([np.empty(0, KEY), *arrays])
    keys.sort()
    return keys


def find(keys: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which keys are in the sorted array `among` (a mask), and where those ones are."""
    places = np.searchsorted(among, keys)
    found = places < len(among)
    found[found] = among[places[found]] == keys[found]
    return found, places[found]
