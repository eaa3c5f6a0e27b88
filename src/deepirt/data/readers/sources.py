"""Files as streams of bytes: unpacked, and held to a limit of size."""

import codecs
import gzip
import io
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from deepirt.errors import DeepIRTError

MAX_BYTES = 16 << 30  # unpacked; Riiid's 101 million rows take under 6 GiB
MAX_ROWS = 250_000_000
HEAD = 1 << 20
_PIECE = 1 << 18


def encoding_of(data: bytes, source: str) -> str:
    matches = from_bytes(
        data, cp_isolation=["utf_8", "cp1252"], threshold=10, preemptive_behaviour=False
    )
    # Valid UTF-8 is no accident, whereas `best()` takes some of it for Windows-1252.
    match = max(matches, key=lambda found: found.multi_byte_usage, default=None)
    if match is None:
        raise DeepIRTError(f"{source} is not text that can be read. Save it as a UTF-8 CSV.")
    return match.encoding


def check_size(source: str, size: float = 0, rows: float = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise DeepIRTError(
            f"{source} is past the limit of {MAX_ROWS:,} rows or {MAX_BYTES >> 30} GiB unpacked. "
            "Export fewer students or fewer columns."
        )


def _count_lines(data: bytes) -> int:
    """In pieces that fit the processor's cache, which is several times faster than `count`."""
    array = np.frombuffer(data, np.uint8)
    pieces = (array[at : at + _PIECE] for at in range(0, len(array), _PIECE))
    return sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)


class Meter(io.RawIOBase):
    """Counts what passes, because a gzip file does not state its true size."""

    def __init__(self, stream: Any, source: str) -> None:
        self.stream = stream
        self.source = source
        self.size = 0
        self.lines = 0
        self.quoted = False
        self.ends_line = True

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(16 * HEAD), b""))
        data = self.stream.read(size)
        if data:
            self.size += len(data)
            self.lines += _count_lines(data)
            self.quoted = self.quoted or b'"' in data
            self.ends_line = data[-1] in b"\r\n"
            check_size(self.source, self.size, self.lines)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@dataclass
class Source:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self) -> Iterator[Meter]:
        """The unpacked bytes, with UTF-16 turned into UTF-8."""
        with ExitStack() as stack:
            stream: Any = stack.enter_context(self.path.open("rb"))
            size: float = self.path.stat().st_size
            if stream.peek(2)[:2] == b"\x1f\x8b":
                size *= _gzip_ratio(stream)
                stream = stack.enter_context(gzip.open(stream))
            elif stream.peek(4)[:4] == b"PK\x03\x04":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                size = sum(member.file_size for member in archive.infolist())
                if "xl/workbook.xml" in archive.namelist():
                    stream.seek(0)
                else:
                    stream = stack.enter_context(archive.open(self._only_member(archive)))
            check_size(str(self), size)
            self.size = size
            if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                self.size //= 2
                stream = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), "utf-16", "utf-8")
            yield Meter(stream, str(self))

    def _only_member(self, archive: zipfile.ZipFile) -> str:
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/") and not Path(name).name.startswith(".")
        ]
        if len(names) != 1:
            raise DeepIRTError(f"{self} holds {len(names)} files. Unpack it, and name the log.")
        return names[0]

    @cached_property
    def head(self) -> bytes:
        """The first whole lines."""
        with self.open() as stream:
            head = stream.read(HEAD)
        end = max(head.rfind(b"\n"), head.rfind(b"\r"))
        if len(head) == HEAD and end > 0:
            head = head[:end]
            check_size(str(self), rows=stream.lines * self.size / HEAD * 0.9)  # an estimate
        return head

    @cached_property
    def text_head(self) -> str:
        return self.decode(self.head)

    def decode(self, data: bytes) -> str:
        return data.decode(encoding_of(data, str(self))).removeprefix("\ufeff")

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def _gzip_ratio(stream: Any) -> float:
    """How much the start of a gzip file expands, a little understated."""
    unpacked = len(gzip.open(stream).read(16 * HEAD))  # noqa: SIM115
    ratio = 0.9 * unpacked / stream.tell()
    stream.seek(0)
    return ratio
