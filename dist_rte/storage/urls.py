"""URLs as users type them: checking them, and keeping their credentials out of messages and files."""

import os
import re
from pathlib import Path

import fsspec

from dist_rte.errors import InputError

WEB_PROTOCOLS = ("http", "https")
_CREDENTIAL_VARIABLES = {
    **dict.fromkeys(("s3", "s3a"), "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
    **dict.fromkeys(("gs", "gcs"), "GOOGLE_APPLICATION_CREDENTIALS"),
    **dict.fromkeys(("az", "abfs", "abfss"), "AZURE_STORAGE_CONNECTION_STRING"),
}
_USER_AND_PASSWORD = re.compile(
    r"""(?<=://)(?!arn:|\[)[^\s@/:]*:(?!\d+[/?])[^\s@]*(@[^\s@/]*)*@  # user:password@, but not host:port/a@b
    | ((?<=http://)|(?<=https://))[^\s@/?]*@                          # token@
    """,
    re.VERBOSE,
)
# Outside the web, a question mark may be a wildcard. There, only ?name=value is taken for a query.
_QUERY = re.compile(r"""(https?://[^\s?]*)\?[^\s]*[^\s'":,)]|(?<=[^\s?])\?[\w-]+=[^\s'"]*""")


def normalized(text: str) -> str:
    """Return the absolute path or the URL that a user's text stands for, or raise InputError for a typo."""
    if (slip := re.match(r"(\w+):/(?!/)(.*)", text)) and slip[1].lower() in fsspec.available_protocols():
        if slip[1] == "file":
            return normalized(f"/{slip[2]}")
        meant = without_secrets(f"{slip[1]}://{slip[2]}")
        raise InputError(
            f"a URL needs two slashes, as in {meant}. In Python, pass it as a str, since Path drops one"
        )
    if "://" not in text:
        return str(with_home(text).absolute())
    protocol, rest = protocol_of(text), text.partition("://")[2]
    if protocol in WEB_PROTOCOLS:
        address, query = split_query(f"{protocol}://{rest.partition('#')[0]}")
        if not rest.strip("/"):
            raise InputError(f"{text} names no server")
        return address.rstrip("/") + query
    if protocol not in _CREDENTIAL_VARIABLES:
        return text.rstrip("/")
    if re.match(r"(?!arn:)[^/]*:.*@", rest):
        raise InputError(
            f"{protocol}://{rest.rpartition('@')[2]} cannot take credentials in its URL: "
            f"remove them, and set {_CREDENTIAL_VARIABLES[protocol]}"
        )
    if not (names := [name for name in rest.split("/") if name]):
        raise InputError(f"{text} names no bucket")
    return f"{protocol}://{'/'.join(names)}"


def with_home(path: str) -> Path:
    """Expand a leading ~ as a shell does. Unlike Path.expanduser, leave it if it names no user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def protocol_of(url: str) -> str:
    """Return what comes before ://, in lower case, or "file" for a local path."""
    return url.partition("://")[0].lower() if "://" in url else "file"


def split_query(url: str) -> tuple[str, str]:
    """Split a web URL before its question mark. Any other path or URL has an empty query."""
    address, mark, query = url.partition("?")
    return (address, mark + query) if protocol_of(url) in WEB_PROTOCOLS else (url, "")


def without_secrets(text: str) -> str:
    """Remove the password and the query, which may be a signature, from each URL in `text`."""
    return _QUERY.sub(r"\1", _USER_AND_PASSWORD.sub("", text)) if "://" in text else text
