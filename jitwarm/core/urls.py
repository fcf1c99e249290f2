"""Tell URLs from paths, and show them without their credentials."""

from __future__ import annotations

import re


def is_url(text: str) -> bool:
    """Also true for fsspec's chains, such as "zip::s3://bucket/file". A Windows drive letter is too short to match."""
    return "://" in text and re.match(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://", text) is not None


def shown(text: str) -> str:
    """A URL less its user, password and query, any of which may be a credential. A path is left as it is."""
    if not is_url(text):
        return text
    scheme, _, rest = text.partition("://")
    before, _, after = rest.rpartition("@")
    # Where an "@" follows a "?", either of them may be part of a credential.
    return f"{scheme}://{'...' if '?' in before else after.partition('?')[0]}"


def split(text: str) -> list[str]:
    """Split a list of paths and URLs at its commas, other than those in a password."""
    return [each.strip() for each in re.findall(r"(?:\s*[\w+.:-]+://[^/]*@)?[^,]*", text) if each.strip()]
