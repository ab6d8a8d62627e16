"""One connection to each store for each process. Credentials come from its environment, so none travels in a task."""

import functools
import threading

import fsspec
from fsspec.config import conf

from wildnav_data.io.remote import s3
from wildnav_data.io.remote.files import Files
from wildnav_format.errors import StoreError, UsageError
from wildnav_format.urls import scrubbed

# Other runs write too, so no listing may be remembered, whether by us or by an instance that someone else made.
_UNCACHED = {"use_listings_cache": False, "skip_instance_cache": True}
_connecting = threading.Lock()


def connect(url: str) -> Files:
    protocol, _, rest = url.partition("://")
    with _connecting:
        return connection(protocol, rest.partition("/")[0])


@functools.cache
def connection(protocol: str, host: str) -> Files:
    is_s3 = protocol in ("s3", "s3a")
    try:
        kind = fsspec.get_filesystem_class(protocol)
    except ImportError as error:
        remedy = "pip install 'wildnav[s3]'" if is_s3 else error
        raise UsageError(f"{protocol}:// needs a package that is not installed: {remedy}") from None
    except ValueError:
        raise UsageError(f"{protocol}:// is no store that fsspec knows. Give a path, or s3://bucket/folder.") from None
    try:
        if is_s3:
            client_options = s3.CLIENT_OPTIONS | conf.get("s3", {}).get("config_kwargs", {})
            return s3.S3Files(kind(config_kwargs=client_options, **s3.OPTIONS, **_UNCACHED))
        return Files(kind(**kind._get_kwargs_from_urls(f"{protocol}://{host}/"), **_UNCACHED))
    except Exception as error:  # each store's library has errors of its own
        raise StoreError(f"{protocol}://{host} cannot be reached ({scrubbed(str(error))}); {Files.remedy}") from None
