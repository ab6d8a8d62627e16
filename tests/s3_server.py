"""A real S3-compatible server (SeaweedFS) on loopback, shared by all tests of a run.

    from tests.s3_server import s3, s3_server  # noqa: F401

`s3` is the URL of an empty folder. While it is in use, the environment leads this process and its children there.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest

BUCKET, KEY, SECRET = "walks", "test-access-key", "test-secret-key"
START_TIMEOUT_S = 180
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def environment(endpoint):
    """Keeps boto from the user's own configuration, and from a cloud's metadata address."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def running_server(folder: Path, host="127.0.0.1"):
    """Yields the endpoint, once BUCKET takes files."""
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        *("weed", "server", "-s3", "-dir=.", "-s3.config=s3.json", "-master.telemetry=false"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.ip.bind={host}", "-s3.port.iceberg=0", "-s3.iam=false"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-master.electionTimeout=1s"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=100MiB"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://{host}:{ports['s3.port']}"
    with (folder / "log").open("w") as log:
        variables = {"PATH": os.environ["PATH"], "HOME": str(folder)}
        server = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
    try:
        _make_bucket(endpoint, (host, ports["s3.port"]), server, folder / "log")
        yield endpoint
    finally:
        server.kill()
        server.wait()


def _make_bucket(endpoint, address, server, log):
    import s3fs

    deadline = time.monotonic() + START_TIMEOUT_S
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment(endpoint).items():
            patch.setenv(name, value)
        files = s3fs.S3FileSystem(skip_instance_cache=True)
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                socket.create_connection(address).close()
                with contextlib.suppress(FileExistsError):
                    files.call_s3("create_bucket", Bucket=BUCKET)
                return files.pipe_file(f"{BUCKET}/ready", b"ready")
            time.sleep(0.2)
    raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")


@pytest.fixture(scope="session")
def s3_server(request, tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not on PATH")
    pytest.importorskip("s3fs")
    # Each module that imports this fixture gets a copy of it, so the server is kept with the run.
    if not hasattr(request.config, "s3_endpoint"):
        stack = contextlib.ExitStack()
        request.config.add_cleanup(stack.close)
        request.config.s3_endpoint = stack.enter_context(running_server(tmp_path_factory.mktemp("s3")))
    return request.config.s3_endpoint


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in environment(s3_server).items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex[:8]}"
