"""Turns the bytes of a file into text."""

_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's little-endian mark begins with UTF-16's.


def decode(data: bytes, errors: str = "strict") -> tuple[str, str]:
    """The text and its encoding: the one that a byte order mark names, or else UTF-8.

    The mark stays in the text, so that encoding it again gives the same bytes. Raises UnicodeDecodeError.
    """
    encoding = next((name for name in _MARKED if data.startswith("\ufeff".encode(name))), "utf-8")
    return data.decode(encoding, errors), encoding
