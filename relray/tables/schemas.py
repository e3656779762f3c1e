"""The declared schema of each table, and of the nested result that they are split from."""

import pyarrow as pa

_TEXT, _REAL, _COUNT = pa.string(), pa.float32(), pa.int32()
_TIME = pa.timestamp("us")  # with no zone, the one kind that every engine reads alike
_METADATA = pa.map_(_TEXT, _TEXT)


def _list_of(element: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", element))  # Parquet's name for it, so schemas round-trip


IDENTITY = [("image_id", _TEXT), ("uri", _TEXT), ("run_id", _TEXT)]
OBJECT = [
    ("object_id", _COUNT),
    ("label", _TEXT),
    ("score", _REAL),
    ("x1", _REAL),
    ("y1", _REAL),
    ("x2", _REAL),
    ("y2", _REAL),
    ("top_labels", _list_of(_TEXT)),
    ("top_scores", _list_of(_REAL)),
]
RELATIONSHIP = [
    ("subject_id", _COUNT),
    ("subject_label", _TEXT),
    ("predicate", _TEXT),
    ("object_id", _COUNT),
    ("object_label", _TEXT),
    ("score", _REAL),
    ("predicate_score", _REAL),
]
_PICTURE = [
    ("version", _TEXT),
    ("size_bytes", pa.int64()),
    ("width", _COUNT),
    ("height", _COUNT),
    ("format", _TEXT),
    ("taken_at", _TIME),
]

TABLES = {
    "images": pa.schema(
        [*IDENTITY, ("source", _TEXT), *_PICTURE, ("processed_at", _TIME), ("metadata", _METADATA)]
    ),
    "objects": pa.schema([*IDENTITY, *OBJECT]),
    "relationships": pa.schema([*IDENTITY, *RELATIONSHIP]),
    "captions": pa.schema([*IDENTITY, ("caption", _TEXT), ("score", _REAL)]),
    "embeddings": pa.schema([*IDENTITY, ("embedding", _list_of(_REAL))]),
    "errors": pa.schema(
        [
            *IDENTITY,
            ("source", _TEXT),
            ("version", _TEXT),
            ("kind", _TEXT),
            ("message", _TEXT),
            ("attempts", _COUNT),
        ]
    ),
}
ROSTERS = ("images", "errors")  # each image has one row in exactly one of these
DETAILS = tuple(table for table in TABLES if table not in ROSTERS)

# All that a worker has to say about one image. It failed if it has an `error_kind`.
RESULT = pa.schema(
    [
        ("uri", _TEXT),
        *_PICTURE,
        ("metadata", _METADATA),
        ("objects", _list_of(pa.struct(OBJECT))),
        ("relationships", _list_of(pa.struct(RELATIONSHIP))),
        ("caption", _TEXT),
        ("caption_score", _REAL),
        ("embedding", _list_of(_REAL)),
        ("error_kind", _TEXT),
        ("error_message", _TEXT),
    ]
)

# Forgotten images, by the bytes of their `image_id`: a hash, from which no URI can be read.
FORGOTTEN = pa.schema([("key", pa.binary())])
