"""The bytes of a model file: a JSON header, raw arrays and a checksum. See docs/model-files.md."""

import hashlib
import json
import math
import os
import re
import stat
import struct
from typing import Any

import numpy as np

from fastelm._atomic import atomic_write

MAGIC = b"\x89FASTELM"
VERSION = 1
_PREFIX = struct.Struct("<8sIQ")  # magic, version, header length
_DIGEST_BYTES = hashlib.sha256().digest_size
_MAX_HEADER_BYTES = 2**26
# Little-endian numbers, times and fixed-width text. Never objects.
_DTYPE = re.compile(r"[<|]([biufSU][1-9]\d{0,6}|[mM]8\[\w{1,8}\])")

Path = str | os.PathLike[str]
Arrays = dict[str, np.ndarray]


def write_container(path: Path, header: dict[str, Any], arrays: Arrays) -> None:
    arrays = {k: np.ascontiguousarray(a, a.dtype.newbyteorder("<")) for k, a in arrays.items()}
    index = [{"name": k, "dtype": a.dtype.str, "shape": a.shape} for k, a in arrays.items()]
    text = json.dumps({**header, "arrays": index}, allow_nan=False).encode()
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError("The model's column names and labels take over 64 MB, too much to save.")
    digest = hashlib.sha256()
    with atomic_write(path) as file:
        contents: list[Any] = [array.reshape(-1).view(np.uint8) for array in arrays.values()]
        for piece in [_PREFIX.pack(MAGIC, VERSION, len(text)), text, *contents]:
            digest.update(piece)
            file.write(piece)
        file.write(digest.digest())


def read_checked(path: Path, max_bytes: int) -> memoryview:
    """The file's bytes up to its checksum, once its size, kind, version and checksum are right."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError(f"{path} is not a fastelm model file: it is not a regular file.")
    if status.st_size > max_bytes:
        raise ValueError(
            f"{path} has {status.st_size:,} bytes, over the cap of {max_bytes:,}. "
            "If it is a model that you trust, raise max_bytes."
        )
    with open(path, "rb") as file:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise ValueError(f"{path} is not a fastelm model file.")
        file.seek(0)
        content = memoryview(file.read())
    if len(content) < _PREFIX.size + _DIGEST_BYTES:
        raise ValueError(f"{path} is truncated: it has only {len(content)} bytes.")
    if (version := _PREFIX.unpack_from(content)[1]) > VERSION:
        raise ValueError(
            f"{path} has format version {version}, newer than the {VERSION} that this fastelm "
            "reads. Upgrade fastelm."
        )
    body = content[:-_DIGEST_BYTES]
    if hashlib.sha256(body).digest() != content[-_DIGEST_BYTES:]:
        raise ValueError(f"{path} is truncated or altered: its checksum doesn't match.")
    return body


def parse_container(body: memoryview) -> tuple[dict[str, Any], Arrays]:
    _, version, header_bytes = _PREFIX.unpack_from(body)
    if version != VERSION or header_bytes > _MAX_HEADER_BYTES:
        raise ValueError("its version or its header's length is impossible")
    start = _PREFIX.size + header_bytes
    header, arrays = json.loads(bytes(body[_PREFIX.size : start])), {}
    for entry in header["arrays"]:
        shape = entry["shape"]
        if not _DTYPE.fullmatch(entry["dtype"]) or any(type(n) is not int or n < 0 for n in shape):
            raise ValueError(f"array {entry['name']} has an impossible type or shape")
        dtype = np.dtype(entry["dtype"])
        stop = start + math.prod(shape) * dtype.itemsize
        # The copy is aligned and in this machine's byte order, as the kernels need.
        array = np.frombuffer(body[start:stop], dtype).astype(dtype.newbyteorder("="))
        arrays[entry["name"]], start = array.reshape(shape), stop
    if start != len(body):
        raise ValueError("its arrays don't fill the file")
    return header, arrays
