"""Images and PDFs that go to a model with a message."""

import base64
import re
from dataclasses import dataclass, field
from typing import Literal

Medium = Literal["image", "pdf"]

_PDF = "application/pdf"
_TAKEN = ("image/png", "image/jpeg", "image/gif", "image/webp", _PDF)
_PAGE = re.compile(rb"/Type\s*/Page\b")
_TYPICAL_PAGE_TOKENS = 1_600
_MOST_PAGE_TOKENS = 50_000  # gpt-4o-mini counts up to 48,000 for one picture.
_BYTES_OF_A_PAGE = 10_000


def media_type_of(start: bytes) -> str | None:
    """By the file's first bytes, since providers refuse a type that its name gets wrong."""
    import filetype

    media_type: str | None = filetype.guess_mime(start)
    return media_type if media_type in _TAKEN else None


def medium_of(media_type: str) -> Medium:
    return "pdf" if media_type == _PDF else "image"


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    media_type: str
    data: bytes = field(repr=False)

    @property
    def medium(self) -> Medium:
        return medium_of(self.media_type)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def typical_tokens(self) -> int:
        return self._pages * _TYPICAL_PAGE_TOKENS

    @property
    def most_tokens(self) -> int:
        return self._pages * _MOST_PAGE_TOKENS

    @property
    def _pages(self) -> int:
        """A PDF may compress its list of pages, and then its size stands in."""
        if self.medium == "image":
            return 1
        return len(_PAGE.findall(self.data)) or 1 + len(self.data) // _BYTES_OF_A_PAGE
