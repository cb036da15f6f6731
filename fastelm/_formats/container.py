"""The bytes of a model file: a JSON header and raw arrays, compressed, and a checksum.

See docs/model-files.md. They hold a *document*, in which an array is named by its path, such as
"encoder.columns.2.scores".
"""

import hashlib
import json
import math
import re
import struct
import sys
import zlib
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from fastelm._base.errors import ParameterError, named
from fastelm._base.fields import Document

_MAGIC = b"\x89FASTELM"
_PREFIX = struct.Struct("<8sIQ")  # magic, version, header length
_DIGEST_BYTES = hashlib.sha256().digest_size
_MAX_HEADER_BYTES = 2**26
_READ_BYTES = 2**20
_FIRST_COMPRESSED = 3  # of the format versions
# Little-endian numbers, times and fixed-width text. Never objects.
_DTYPE = re.compile(r"[<|]([biufSU][1-9]\d{0,6}|[mM]8\[\w{1,8}\])")
_SURROGATE_PAIR = re.compile(r"[\ud800-\udbff][\udc00-\udfff]")


def can_hold(dtype: np.dtype) -> bool:
    return bool(_DTYPE.fullmatch(dtype.newbyteorder("<").str))


def pack(version: int, document: Document) -> list[Any]:
    """The buffers that make up the file, in order."""
    arrays: dict[str, np.ndarray] = {}

    def without_arrays(value: Any, path: str) -> Any:
        """An array may be a dict's value, at any depth."""
        if isinstance(value, list):
            return [without_arrays(own, f"{path}{at}.") for at, own in enumerate(value)]
        if not isinstance(value, dict):
            return value
        rest = {}
        for key, own in value.items():
            if isinstance(own, np.ndarray):
                arrays[path + key] = np.ascontiguousarray(own, own.dtype.newbyteorder("<"))
            else:
                rest[key] = without_arrays(own, f"{path}{key}.")
        return rest

    header = without_arrays(document, "")
    index = [{"name": k, "dtype": a.dtype.str, "shape": a.shape} for k, a in arrays.items()]
    dump = partial(json.dumps, {**header, "arrays": index}, allow_nan=False)
    plain = dump(ensure_ascii=False)  # if escaped, two lone surrogates are read as one character
    text = (plain if _SURROGATE_PAIR.search(plain) else dump()).encode("utf-8", "surrogatepass")
    if len(text) > _MAX_HEADER_BYTES:
        raise ValueError("The model's column names and labels take over 64 MiB, too much to save.")
    parts: list[Any] = [text, *(array.reshape(-1).view(np.uint8) for array in arrays.values())]
    prefix, stream = _PREFIX.pack(_MAGIC, version, len(text)), zlib.compressobj()
    contents = [prefix, *filter(None, map(stream.compress, parts)), stream.flush()]
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return [*contents, digest.digest()]


def check_size(name: object, n_bytes: int, max_bytes: int) -> None:
    if n_bytes > max_bytes:
        problem = f"{name} is over the cap of {max_bytes:,} bytes. If it is a model that you trust"
        raise ParameterError(f"{problem}, raise {named('max_bytes')}.")


def read_checked(stream: BinaryIO, name: object, max_bytes: int, newest: int) -> memoryview:
    """The plain bytes before the checksum, if the file's kind, size, version and sum are right."""
    content = bytearray()
    while more := stream.read(min(_READ_BYTES, max_bytes + 1 - len(content))):
        content += more
        if not _MAGIC.startswith(content[: len(_MAGIC)]):
            raise ValueError(f"{name} is not a fastelm model file.")
        check_size(name, len(content), max_bytes)
    if len(content) < _PREFIX.size + _DIGEST_BYTES:
        advice = "" if content else " If it is a file object, seek(0) first."
        raise ValueError(f"{name} is truncated: it has only {len(content)} bytes.{advice}")
    if (version := _PREFIX.unpack_from(content)[1]) > newest:
        raise ValueError(
            f"{name} has format version {version}, newer than the {newest} that this fastelm "
            "reads. Upgrade fastelm."
        )
    body = memoryview(content)[:-_DIGEST_BYTES]
    if hashlib.sha256(body).digest() != content[-_DIGEST_BYTES:]:
        raise ValueError(f"{name} is truncated or altered: its checksum doesn't match.")
    return body if version < _FIRST_COMPRESSED else _decompressed(body, name, max_bytes)


def _decompressed(body: memoryview, name: object, max_bytes: int) -> memoryview:
    stream, plain = zlib.decompressobj(), bytearray(body[: _PREFIX.size])
    with suppress(zlib.error):
        plain += stream.decompress(body[_PREFIX.size :], min(max_bytes, sys.maxsize))
    check_size(f"{name}, once decompressed,", len(plain), max_bytes)
    if not stream.eof or stream.unused_data:
        raise ValueError(f"{name} is inconsistent: its content is not one zlib stream.")
    return memoryview(plain)


def unpack(body: memoryview) -> tuple[int, Document]:
    _, version, header_bytes = _PREFIX.unpack_from(body)
    if header_bytes > _MAX_HEADER_BYTES:
        raise ValueError("its header's length is impossible")
    start = _PREFIX.size + header_bytes
    document = json.loads(bytes(body[_PREFIX.size : start]))
    for entry in document.pop("arrays"):
        shape = entry["shape"]
        if not _DTYPE.fullmatch(entry["dtype"]) or any(type(n) is not int or n < 0 for n in shape):
            raise ValueError(f"array {entry['name']} has an impossible type or shape")
        dtype = np.dtype(entry["dtype"])
        stop = start + math.prod(shape) * dtype.itemsize
        # The copy is aligned and in this machine's byte order, as the kernels need.
        array = np.frombuffer(body[start:stop], dtype).astype(dtype.newbyteorder("="))
        (*path, key), section = entry["name"].split("."), document
        for step in path:
            section = section[int(step) if isinstance(section, list) else step]
        section[key], start = array.reshape(shape), stop
    if start != len(body):
        raise ValueError("its arrays don't fill the file")
    return version, document
