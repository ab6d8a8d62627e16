"""A typed file with a checksum, which is whole and unchanged or else absent, and fingerprints to name such files by."""

import hashlib
import uuid
import zlib
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from wildnav_data.io.store import Store
from wildnav_format.errors import SourceError

T = TypeVar("T")


def fingerprint(*inputs: object) -> str:
    text = msgspec.json.encode(inputs, enc_hook=lambda settings: settings.model_dump(), order="sorted")
    return hashlib.sha256(text).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class Entry:
    """MessagePack after a checksum. Not pickle: a cache may be shared, and reading it must not run code."""

    store: Store
    name: str

    def is_whole(self) -> bool:
        return self._payload() is not None

    def load(self, kind: type[T]) -> T:
        if (value := self.find(kind)) is None:
            raise SourceError(f"its cache entry {self.name} was deleted or damaged during the run; run again")
        return value

    def find(self, kind: type[T]) -> T | None:
        payload = self._payload()
        return None if payload is None else msgspec.msgpack.decode(payload, type=kind, dec_hook=_decode_array)

    def save(self, value: object) -> None:
        payload = msgspec.msgpack.encode(value, enc_hook=_encode_numpy)
        self.store.put(self.name, _checksum(payload) + payload, via=f"{self.name}.{uuid.uuid4().hex}.part")

    def _payload(self) -> memoryview | None:
        try:
            data = memoryview(self.store.read(self.name))
        except FileNotFoundError:
            return None
        return data[4:] if data[4:] and data[:4] == _checksum(data[4:]) else None


def _checksum(payload: bytes | memoryview) -> bytes:
    return zlib.crc32(payload).to_bytes(4)


def _encode_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        raise NotImplementedError(f"the cache cannot hold {value!r}")
    return value.dtype.str, value.shape, value.tobytes()


def _decode_array(kind: type, value: Any) -> np.ndarray:
    dtype, shape, data = value
    # A copy is writable; for read-only arrays Numba would compile every kernel a second time.
    return np.frombuffer(data, dtype).reshape(shape).copy()
