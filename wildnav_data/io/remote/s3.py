"""S3, at one request an operation. s3fs imitates folders, which costs up to three, and a listing of the parent."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fsspec.asyn import sync

from wildnav_data.io.paths import FileVersion
from wildnav_data.io.remote.files import Files, Listing, stamp_of
from wildnav_format.errors import StoreError

OPTIONS = {"max_concurrency": 1}
"""With more, s3fs asks for a file's size before each read."""
CLIENT_OPTIONS = {"retries": {"mode": "standard", "total_max_attempts": 3}, "max_pool_connections": 32}
"""botocore's own retries take half a minute to report a dead endpoint."""
_CONDITION_FAILED = (409, 412)


class S3Files(Files):
    remedy = "check AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or your AWS profile"

    def stamp(self, url: str) -> FileVersion:
        bucket, key = _split(url)
        if not key:
            raise FileNotFoundError(url)
        with self.asking(url):
            head = self.system.call_s3("head_object", Bucket=bucket, Key=key)
        return stamp_of(head["ContentLength"], head)

    def is_folder(self, url: str) -> bool:
        return any(page.get("Contents") for page in self._pages(url, MaxKeys=1))

    def listing(self, url: str, deep: bool = False) -> Listing:
        found: Listing = {}
        start, options = len(_prefix(url)), {} if deep else {"Delimiter": "/"}
        for page in self._pages(url, **options):
            found |= {folder["Prefix"][start:-1]: None for folder in page.get("CommonPrefixes", [])}
            files = (file for file in page.get("Contents", []) if not file["Key"].endswith("/"))
            found |= {file["Key"][start:]: stamp_of(file["Size"], file) for file in files}
        return found

    def write_new(self, url: str, data: bytes) -> bool:
        with self.asking(url):
            try:
                self.system.pipe_file(self._path(url), data, mode="create")
            except OSError as error:
                if _status(error) in _CONDITION_FAILED:
                    return False
                raise
        return True

    def copy(self, old: str, new: str) -> None:
        with self.asking(new):
            self.system.cp_file(self._path(old), self._path(new))

    def delete(self, url: str) -> None:
        with suppress(FileNotFoundError), self.asking(url):
            self.system.rm_file(self._path(url))

    def _read_range(self, url: str, start: int, end: int) -> tuple[bytes, FileVersion]:
        bucket, key = _split(url)

        def attempt() -> tuple[bytes, FileVersion]:
            answer = self.system.call_s3("get_object", Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}")
            size = int(answer["ContentRange"].rpartition("/")[2])
            return sync(self.system.loop, answer["Body"].read), stamp_of(size, answer)

        from s3fs.core import S3_RETRYABLE_ERRORS

        with suppress(*S3_RETRYABLE_ERRORS):  # botocore does not repeat a request whose body broke off
            return attempt()
        return attempt()

    def _prepared(self, url: str) -> str:
        return self._path(url)

    def _pages(self, url: str, **options: Any) -> Iterator[dict[str, Any]]:
        """On AWS, a page that met only the delete markers of a versioned bucket is empty, and yet not the last."""
        yield (page := self._page(url, **options))
        while page.get("IsTruncated"):
            yield (page := self._page(url, **options, ContinuationToken=page["NextContinuationToken"]))

    def _page(self, url: str, **options: Any) -> dict[str, Any]:
        bucket = _split(url)[0]
        try:
            with self.asking(url):
                return self.system.call_s3("list_objects_v2", Bucket=bucket, Prefix=_prefix(url), **options)
        except FileNotFoundError:
            raise StoreError(f"the bucket {bucket} does not exist; check its name, or create it") from None


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


def _prefix(url: str) -> str:
    key = _split(url)[1]
    return key and f"{key}/"


def _status(error: OSError) -> int | None:
    return getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
