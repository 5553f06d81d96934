"""A program that prints a document as text, or draws the pages of a PDF. It imports nothing of this package.

reader.py text FILE [SHEET_WITH_VALUES]
reader.py pages FILE COUNT
"""

import io
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NOT_CALCULATED = "(not calculated)"
_MOST_MEMBERS = 200
_MOST_MEMBER_BYTES = 10_000_000
_MOST_CHARACTERS = 5_000_000
_LONGER_SIDE = 1_400
"""Of a page's picture, in pixels. Providers scale larger ones down."""


def lines_of(data: bytes, with_values: bytes | None = None, *, nested: bool = False) -> Iterator[str]:
    import anydoc

    kind = anydoc.format_from_bytes(data)
    if kind == "xlsx" and _has_formulas_as_xml(data):
        yield from _sheets(data, with_values or data)
    elif kind == "pdf":
        yield from _pdf_pages(data)
    elif kind:
        yield anydoc.to_markdown_bytes(data, ocr="reject")  # The other choice would upload it.
    elif nested:
        yield "(not text)" if b"\0" in data else data.decode(errors="replace")
    else:
        yield from _archive(data)


def _has_formulas_as_xml(data: bytes) -> bool:
    """The older, binary kinds of workbook give their values alone."""
    if not data.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _sheets(data: bytes, with_values: bytes) -> Iterator[str]:
    import openpyxl

    formulas = openpyxl.load_workbook(io.BytesIO(data), read_only=True)
    values = openpyxl.load_workbook(io.BytesIO(with_values), read_only=True, data_only=True)
    for sheet, calculated in zip(formulas.worksheets, values.worksheets, strict=False):
        yield f"Sheet {sheet.title}" + ("" if sheet.sheet_state == "visible" else " (hidden)")
        results = {cell.coordinate: cell.value for row in _filled_rows(calculated) for cell in row}
        for row in _filled_rows(sheet):
            yield " | ".join(_cell(cell, results) for cell in row)


def _filled_rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # Some writers state a wrong size.
    for row in sheet.iter_rows():
        if cells := [cell for cell in row if cell.value is not None]:
            yield cells


def _cell(cell: Any, results: dict[str, object]) -> str:
    shown = f"{cell.coordinate}: {getattr(cell.value, 'text', cell.value)}"
    if cell.data_type == "f":
        shown += f" -> {results.get(cell.coordinate, NOT_CALCULATED)}"
    if cell.number_format != "General":
        shown += f" [format {cell.number_format}]"
    return shown


def _pdf_pages(data: bytes) -> Iterator[str]:
    import pypdfium2

    for number, page in enumerate(pypdfium2.PdfDocument(data), start=1):
        yield f"[page {number}]"
        yield page.get_textpage().get_text_bounded().replace("\r\n", "\n") or "(no text)"


def _archive(data: bytes) -> Iterator[str]:
    for number, (name, contents) in enumerate(_members(data)):
        if number == _MOST_MEMBERS:
            yield f"[... all files after the first {_MOST_MEMBERS} are cut ...]"
            return
        yield f"--- {name}"
        if len(contents) > _MOST_MEMBER_BYTES:
            yield "(too large, not shown)"
        else:
            yield from lines_of(contents, nested=True)


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Nothing is unpacked to disk, and no more of a member is read than can be shown."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for info in archive.infolist():
                if not info.is_dir():
                    yield info.filename, archive.open(info).read(_MOST_MEMBER_BYTES + 1)
        return
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file.read(_MOST_MEMBER_BYTES + 1)


def draw_pages(path: Path, count: int) -> None:
    """Writes 1.png and so on beside the file, and prints how many pages it has."""
    import pypdfium2

    document = pypdfium2.PdfDocument(path)
    for index in range(min(count, len(document))):
        page = document[index]
        bitmap = page.render(scale=_LONGER_SIDE / max(page.get_size()), rev_byteorder=True)
        path.with_name(f"{index + 1}.png").write_bytes(_png(bitmap))
    print(len(document))


def _png(bitmap: Any) -> bytes:
    """An imaging library would be a sixth of the whole install."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    pixels = bytes(bitmap.buffer)
    starts = range(0, bitmap.height * bitmap.stride, bitmap.stride)
    rows = b"".join(b"\0" + pixels[start : start + bitmap.width * bitmap.n_channels] for start in starts)
    colour_type = {3: 2, 4: 6}[bitmap.n_channels]
    header = struct.pack(">IIBBBBB", bitmap.width, bitmap.height, 8, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def print_text(path: Path, with_values: Path | None = None) -> None:
    room = _MOST_CHARACTERS
    for line in lines_of(path.read_bytes(), with_values.read_bytes() if with_values else None):
        sys.stdout.buffer.write(f"{line[:room]}\n".encode(errors="replace"))
        room -= len(line) + 1
        if room <= 0:
            sys.stdout.buffer.write(b"[... the rest is cut ...]\n")
            return


if __name__ == "__main__":
    try:
        if sys.argv[1] == "text":
            print_text(*map(Path, sys.argv[2:]))
        else:
            draw_pages(Path(sys.argv[2]), int(sys.argv[3]))
    except Exception as error:  # Each library has its own kinds, and the cause is all that the caller needs.
        sys.exit(f"unreadable: {str(error).splitlines()[0] if str(error) else type(error).__name__}")
