"""Tell URLs from paths, and show them without their credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable


def is_url(text: str) -> bool:
    """Also true for fsspec's chains, such as "zip::s3://bucket/file". A Windows drive letter is too short to match."""
    return "://" in text and re.match(r"([\w+.-]+::)*[A-Za-z][\w+.-]+://", text) is not None


def shown(text: str) -> str:
    """A URL less its user, password and query, any of which may be a credential. A path is left as it is."""
    return _without_credentials(text) if is_url(text) else text


def hidden_in(message: str, arguments: Iterable[str]) -> str:
    """`message`, less the credentials of any URL among a command's `arguments` that it repeats.

    Where a file was expected, the URL has been taken for a path, and so may have lost a slash.
    """
    for argument in arguments:
        if url := re.search(r"[\w+.-]{2,}:/+(.*[@?].*)", argument, re.DOTALL):
            safe = _without_credentials(f"://{url[1]}").removeprefix("://")
            for form in (url[1], os.path.normpath(url[1]), repr(url[1])[1:-1]):
                message = message.replace(form, safe)
    return message


def _without_credentials(url: str) -> str:
    # A password may hold any character, "::" too. So split a chain only where a scheme follows the "::".
    links = []
    for link in re.split(r"::(?=[\w+.-]+://)", url):
        scheme, separator, rest = link.partition("://")
        before, _, after = rest.rpartition("@")
        # Where an "@" follows a "?", either of them may be part of a credential.
        links.append(scheme + separator + ("..." if "?" in before else after.partition("?")[0]))
    return "::".join(links)


def split(text: str) -> list[str]:
    """Split a list of paths and URLs at its commas, other than those in a password or a query."""
    found: list[str] = []
    for each in filter(None, map(str.strip, re.findall(r"(?:\s*[\w+.:-]+://[^/]*@)?[^,]*", text))):
        if found and is_url(found[-1]) and "?" in found[-1] and not _starts_a_source(each):
            found[-1] += f",{each}"
        else:
            found.append(each)
    return found


def _starts_a_source(text: str) -> bool:
    is_path = os.path.isabs(text) or text.startswith(("./", "../", "~")) or os.path.exists(text)
    return is_path or is_url(text) or text.lower() == "off"
