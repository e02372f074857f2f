"""The fsspec library of each store, with corrections that make all stores read and write alike."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import fsspec
from fsspec.asyn import sync
from fsspec.implementations.local import LocalFileSystem

from dist_rte.errors import InputError
from dist_rte.extras import import_extra
from dist_rte.storage.retries import is_transient
from dist_rte.storage.urls import protocol_of, without_secrets
from dist_rte.storage.write_order import PendingWrite

# Without a handler, Python would print these libraries' tracebacks for the errors that we report ourselves.
for _library in ("gcsfs", "azure"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Client:
    """One path in an fsspec file system. Its methods make a single attempt, with no deadline."""

    is_read_only = False

    def __init__(self, url: str) -> None:
        self.fs, self.path = self._connect(url)

    def stored_bytes(self, start: int | None, stop: int | None) -> bytes:
        """Read a range of the file as it is stored, without undoing its Content-Encoding."""
        return self.fs.cat_file(self.path, start=start, end=stop)

    def content_encoding(self) -> str | None:
        """Return the file's Content-Encoding header, if the store keeps one."""
        return None

    def replace(self, content: bytes, pending: PendingWrite) -> None:
        """Write the file, whether or not it exists."""
        with pending.publishing():
            self.fs.pipe_file(self.path, content)

    def create(self, content: bytes) -> None:
        """Write the file in one atomic step with the check that it does not exist, or raise OSError."""
        with self.fs.open(self.path, "xb") as file:
            file.write(content)

    @contextmanager
    def uploading(self) -> Iterator[BinaryIO]:
        """Yield a stream whose content replaces the file only if the block ends without an error."""
        file = self.fs.open(self.path, "wb", autocommit=False)
        try:
            with file:
                yield file
        except BaseException:
            with suppress(Exception):  # the first error is the one to report
                file.discard()
            raise
        file.commit()

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        # With cached listings, another writer's objects would be invisible.
        return fsspec.url_to_fs(url, use_listings_cache=False, **options)


class _Local(Client):
    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        # fsspec would take a name that holds "::" for a chain of URLs, and cut it short.
        return super()._connect(url) if "://" in url else (LocalFileSystem(), url)


class _S3(Client):
    # s3fs uploads a file of this size in parts, and then takes no condition.
    _MULTIPART_BYTES = 100 << 20

    def content_encoding(self) -> str | None:
        return self._headers().get("ContentEncoding")

    def replace(self, content: bytes, pending: PendingWrite) -> None:
        """Write the object on the condition that it is still absent or, failing that, still unchanged.

        The store itself then rejects a request that arrives after a later write, even one of another process.
        If it takes neither condition, the write is a plain one.
        """
        conditions = (lambda: {"IfNoneMatch": "*"}), (lambda: {"IfMatch": self._headers()["ETag"]})
        for find_condition in conditions if len(content) < self._MULTIPART_BYTES else ():
            try:
                condition = find_condition()
                pending.check()
                self.fs.pipe_file(self.path, content, **condition)
                return
            except OSError as error:
                if is_transient(error):
                    raise
        super().replace(content, pending)

    def _headers(self) -> dict[str, Any]:
        bucket, key, _ = self.fs.split_path(self.path)
        return self.fs.call_s3("head_object", self.fs.kwargs, Bucket=bucket, Key=key)

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        import_extra("s3fs", "s3", purpose=f"opening {without_secrets(url)}")
        return super()._connect(url)


class _PublishingOnClose(Client):
    """The client for a store that publishes an upload when its stream is closed, and drops unfinished ones.

    adlfs ignores `autocommit=False`, so a failed upload must never be closed.
    """

    @contextmanager
    def uploading(self) -> Iterator[BinaryIO]:
        file = self.fs.open(self.path, "wb")
        try:
            yield file
        except BaseException:
            file.closed = True  # or the garbage collector would close it
            raise
        file.close()


class _GoogleCloud(_PublishingOnClose):
    def content_encoding(self) -> str | None:
        return self.fs.info(self.path).get("contentEncoding")

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        import_extra("gcsfs", "gcs", purpose=f"opening {without_secrets(url)}")
        configured = fsspec.config.conf.get("gs", {}) | fsspec.config.conf.get("gcs", {})
        session = {"auto_decompress": False, "middlewares": (_without_transcoding,)}
        return super()._connect(url, session_kwargs=configured.get("session_kwargs", {}) | session)


async def _without_transcoding(request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    """Send a request to Google Cloud Storage with the header that makes it return bytes as they are stored.

    Unless a download accepts gzip, GCS decompresses a gzip-encoded object and ignores the range.
    """
    request.headers["Accept-Encoding"] = "gzip" if request.url.query.get("alt") == "media" else "identity"
    return await send(request)


class _Azure(_PublishingOnClose):
    def stored_bytes(self, start: int | None, stop: int | None) -> bytes:
        """Return a range of the blob through Azure's SDK, since adlfs would try to decompress the range."""
        container, name, _ = self.fs.split_path(self.path)
        offset, length = (start, None) if stop is None else (start or 0, stop - (start or 0))

        async def download() -> bytes:
            async with self.fs.service_client.get_blob_client(container, name) as blob:
                return await (await blob.download_blob(offset, length, decompress=False)).readall()

        try:
            return sync(self.fs.loop, download)
        except Exception as error:
            if getattr(error, "status_code", None) == 404:
                raise FileNotFoundError(self.path) from None
            raise

    def content_encoding(self) -> str | None:
        return self.fs.info(self.path).get("content_settings", {}).get("content_encoding")

    def create(self, content: bytes) -> None:
        """Write the blob unless it exists, in one request.

        With a stream, the winner of a race would discard the blocks of the others.
        """
        self.fs.pipe_file(self.path, content, mode="create")

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        import_extra("adlfs", "azure", purpose=f"opening {without_secrets(url)}")
        return super()._connect(url)


class _Web(Client):
    is_read_only = True

    def content_encoding(self) -> str | None:
        return self.fs.info(self.path).get("Content-Encoding")

    def _connect(self, url: str, **options: Any) -> tuple[Any, str]:
        from dist_rte.storage.web import WebFileSystem  # aiohttp is slow to import

        return WebFileSystem(), url


_CLIENTS: dict[str, type[Client]] = {
    "file": _Local,
    **dict.fromkeys(("s3", "s3a"), _S3),
    **dict.fromkeys(("gs", "gcs"), _GoogleCloud),
    **dict.fromkeys(("az", "abfs", "abfss"), _Azure),
    **dict.fromkeys(("http", "https"), _Web),
}


def client_for(url: str) -> Client:
    """Return the client for a local path or a URL. Other fsspec protocols get no corrections."""
    try:
        return _CLIENTS.get(protocol_of(url), Client)(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot open {without_secrets(url)}: {without_secrets(str(error))}") from None
