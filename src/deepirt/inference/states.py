"""A live student's state as bytes: a header, then compressed numbers. It holds no student's id."""

import json
import math
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deepirt.data.log import Question
from deepirt.errors import DeepIRTError
from deepirt.inference.tries import Tried, Tries
from deepirt.models.contract import State

MAGIC = b"deepirt student\n"
FORMAT = 2
MAX_BYTES = 1 << 30  # unpacked
_HEADER = struct.Struct("<16sH16sQ")  # magic, format, the model's fingerprint, answers so far
_DAMAGED = "This is not a whole student state. Rebuild it with history=."


class Stored(NamedTuple):
    answers: int
    last_stamp: float
    members: list[State | None]
    tries: Tries


class Example(NamedTuple):
    """What one model's states look like."""

    state: State
    grows: bool  # whether other shapes are as good


def to_bytes(stored: Stored, fingerprint: bytes) -> bytes:
    """The body is the last stamp, each tensor's shape and numbers, and then the tries as JSON."""
    pieces = [np.float64(stored.last_stamp).tobytes()]
    for state in stored.members:
        for tensor in state or ():
            pieces.append(np.array(tensor.shape, np.int64).tobytes())
            pieces.append(tensor.numpy().tobytes())
    rows = [(*question, *tried) for question, tried in stored.tries.items()]
    pieces.append(json.dumps(rows, separators=(",", ":")).encode())
    header = _HEADER.pack(MAGIC, FORMAT, fingerprint, stored.answers)
    return header + zlib.compress(b"".join(pieces), 1)


def from_bytes(data: bytes, fingerprint: bytes, examples: Sequence[Example]) -> Stored:
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise DeepIRTError(_DAMAGED)
    _, version, owner, answers = _HEADER.unpack_from(data)
    if not 1 <= version <= FORMAT:
        raise DeepIRTError(f"This student state has format {version}. Upgrade deepirt.")
    if owner != fingerprint:
        raise DeepIRTError("This student state belongs to another model. Rebuild it with history=.")

    # Format 1 has no stamp, no tries and no shapes, which were always the example's.
    body = _Body(data[_HEADER.size :])
    last_stamp = math.nan if version == 1 else body.take(torch.float64, []).item()
    members: list[State | None] = [None] * len(examples)
    for member, example in enumerate(examples if answers else []):
        tensors = []
        for like in example.state:
            shape = list(like.shape)
            if version > 1:
                shape = body.take(torch.int64, [like.dim()]).tolist()
            if shape != list(like.shape) and not (example.grows and shape[0] == 1):
                raise DeepIRTError(_DAMAGED)
            tensors.append(body.take(like.dtype, shape))
        members[member] = tuple(tensors)
    if version == 1 and body.left:
        raise DeepIRTError(_DAMAGED)
    return Stored(answers, last_stamp, members, {} if version == 1 else _tries(body, answers))


def _tries(body: "_Body", answers: int) -> Tries:
    try:
        rows = json.loads(bytes(body.left))
        tries = {Question(item, tuple(skills)): Tried(*rest) for item, skills, *rest in rows}
    except (ValueError, TypeError) as error:
        raise DeepIRTError(_DAMAGED) from error
    # The header is outside the body's checksum.
    if answers != max((tried.step + 1 for tried in tries.values()), default=answers):
        raise DeepIRTError(_DAMAGED)
    return tries


def is_state(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


class _Body:
    def __init__(self, packed: bytes) -> None:
        stream = zlib.decompressobj()
        try:
            self.left = memoryview(stream.decompress(packed, MAX_BYTES))
        except zlib.error as error:
            raise DeepIRTError(_DAMAGED) from error
        if not stream.eof:
            raise DeepIRTError(_DAMAGED)

    def take(self, dtype: torch.dtype, shape: list[int]) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if min(shape, default=0) < 0 or size > len(self.left):
            raise DeepIRTError(_DAMAGED)
        tensor = torch.empty(shape, dtype=dtype)
        tensor.numpy().reshape(-1).view(np.uint8)[:] = self.left[:size]
        self.left = self.left[size:]
        return tensor
