"""Read and write model files by their documented layout, without the package's own code."""

import hashlib
import io
import json
import math
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import fastelm

RELEASED = Path(__file__).parent / "data"


def content(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return fastelm.load(io.BytesIO(content(model)))


def plain(file):
    """The bytes of a file's header and arrays."""
    return zlib.decompress(file[20:-32]) if file[8] >= 3 else file[20:-32]


def split(file):
    """A file's header, and the bytes of its arrays."""
    end, body = struct.unpack_from("<Q", file, 12)[0], plain(file)
    return json.loads(body[:end]), body[end:]


def join(header, arrays, version=3, compress=zlib.compress):
    text = json.dumps(header).encode()
    body = compress(text + arrays) if version >= 3 else text + arrays
    body = b"\x89FASTELM" + struct.pack("<IQ", version, len(text)) + body
    return body + hashlib.sha256(body).digest()


def stored(model):
    """The header of a model or of a file's bytes, with each array in its place."""
    document, data = split(model if isinstance(model, bytes) else content(model))
    start = 0
    for entry in document.pop("arrays"):
        array = np.frombuffer(data, entry["dtype"], math.prod(entry["shape"]), start)
        (*path, key), section = entry["name"].split("."), document
        for step in path:
            section = section[int(step) if isinstance(section, list) else step]
        section[key], start = array.reshape(entry["shape"]).copy(), start + array.nbytes
    return document


def load_stored(document, version=3):
    """The inverse of `stored`, with a valid checksum."""
    arrays = dict(each_array(document))

    def without_arrays(value):
        if isinstance(value, dict):
            return {k: without_arrays(v) for k, v in value.items() if not isinstance(v, np.ndarray)}
        return list(map(without_arrays, value)) if isinstance(value, list) else value

    index = [dict(name=name, dtype=a.dtype.str, shape=a.shape) for name, a in arrays.items()]
    data = b"".join(array.tobytes() for array in arrays.values())
    header = without_arrays(document) | {"arrays": index}
    return fastelm.load(io.BytesIO(join(header, data, version)))


def each_array(value, path=""):
    """With its name."""
    if isinstance(value, np.ndarray):
        yield path[1:], value
    elif isinstance(value, dict | list):
        for key, own in value.items() if isinstance(value, dict) else enumerate(value):
            yield from each_array(own, f"{path}.{key}")


def assert_refused(document, message="", version=3):
    with pytest.raises(ValueError, match=f"is inconsistent: .*{message}"):
        load_stored(document, version)


def levels(column):
    """Of a category's entry in `encoder.columns`."""
    text, found = io.BytesIO(column["level_text"].tobytes()), column["level_lengths"].tolist()
    return [None if length < 0 else text.read(length).decode() for length in found]
