"""Keep what a URL may hold of credentials out of messages and files."""

import re

_URL_SECRETS = re.compile(
    r"""(?<=://)[^\s@/:]*:[^\s@]*(@[^\s@/]*)*@  # user:password@
    | ((?<=http://)|(?<=https://))[^\s@/]*@      # token@
    | (?<=[^\s?])\?[\w-]+=[^\s'"]*               # ?signature=...
    """,
    re.VERBOSE,
)


def without_secrets(text: str) -> str:
    """Remove the password and the query, which may be a signature, from each URL in `text`."""
    return _URL_SECRETS.sub("", text) if "://" in text else text
