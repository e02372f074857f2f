"""An fsspec file system for files on web servers, including presigned URLs."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from fsspec.implementations.http import HTTPFileSystem

from dist_rte.storage.urls import without_secrets

_URL_PUNCTUATION = "%/:?=&@+,;!$'()*[]"


class WebError(OSError):
    """A web server's answer with an error status other than 404."""

    def __init__(self, status: int, reason: str | None) -> None:
        super().__init__(f"the server answered {status} {reason or ''}".rstrip())
        self.status = status


class WebFileSystem(HTTPFileSystem):
    """A read-only fsspec file system for HTTP that reads bytes as they are stored.

    Unlike in fsspec's own, only the status 404 means that a file is missing.
    """

    def __init__(self) -> None:
        session = {
            # Otherwise a server may compress on the fly, and count sizes and ranges in compressed bytes.
            "headers": {"Accept-Encoding": "identity"},
            "auto_decompress": False,
            # A signature holds only for the exact text of its URL.
            "requote_redirect_url": False,
        }
        super().__init__(client_kwargs=session, encoded=True)

    def encode_url(self, url: str) -> Any:
        """Escape spaces and letters beyond ASCII, and leave the escapes that the URL already has."""
        return super().encode_url(quote(url, safe=_URL_PUNCTUATION))

    def _raise_not_found_for_status(self, response: Any, url: str) -> None:
        if response.status == HTTPStatus.NOT_FOUND:
            raise FileNotFoundError(without_secrets(url))
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise WebError(response.status, response.reason)

    async def _info(self, url: str, **options: Any) -> dict[str, Any]:
        """Describe a file by asking for its first byte, since a URL that is signed for GET refuses HEAD."""
        session = await self.set_session()
        async with session.get(self.encode_url(url), headers={"Range": "bytes=0-0"}) as response:
            if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return {"name": url, "type": "file", "size": 0}
            self._raise_not_found_for_status(response, url)
            if response.status == HTTPStatus.PARTIAL_CONTENT:
                total = response.headers.get("Content-Range", "").rpartition("/")[2]
                size = int(total) if total.isdecimal() else None
            elif (size := response.content_length) is None:
                size = sum([len(chunk) async for chunk in response.content.iter_any()])
            headers = {
                key: response.headers[key] for key in ("ETag", "Content-Encoding") if key in response.headers
            }
            return {"name": url, "type": "file", "size": size, **headers}
