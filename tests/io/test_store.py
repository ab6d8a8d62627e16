"""One behaviour for a local folder, S3, and a store that has nothing but fsspec's interface."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.s3_server import SECRET, free_ports
from wildnav_data.io import leases
from wildnav_data.io.leases import Busy
from wildnav_data.io.store import Store
from wildnav_format import remote
from wildnav_format.errors import StoreError, UsageError

NAMES = ["[a].mp4", "a.mp4", "*", "a::b/c?d=1#e", "50%25 off+/東京 & <b>.mp4"]


@pytest.fixture(params=["local", "s3", "memory"])
def store(request, tmp_path):
    roots = {"local": lambda: tmp_path, "s3": lambda: request.getfixturevalue("s3")}
    root = roots.get(request.param, lambda: f"memory://{uuid.uuid4().hex}")()
    return Store.at(f"{root}/x::[y]*")


def test_names_are_taken_letter_for_letter(store):
    assert store.sizes() == store.files("in") == {}
    for name in NAMES:
        with store.create(f"in/{name}") as file:
            file.write(name.encode())
    assert {name: version.size for name, version in store.files("in").items()} == {n: len(n.encode()) for n in NAMES}
    assert all(abs(version.mtime_ns / 1e9 - time.time()) < 600 for version in store.files("in").values())
    assert list(store.sizes("in")) == sorted(name.partition("/")[0] for name in NAMES)
    for name in NAMES:
        store.move(f"in/{name}", f"out/{name}")
        assert not store.exists(f"in/{name}")
        with store.open(f"out/{name}") as file:
            assert file.read() == store.read(f"out/{name}") == name.encode()
    for name in "*", "[a].mp4", "a::b", "never there":
        store.delete(f"out/{name}")
    assert sorted(store.files("out")) == sorted([NAMES[1], NAMES[4]])
    with pytest.raises(FileNotFoundError):
        store.read("out/*")


def test_a_lease_has_one_holder_at_a_time(store):
    store.put("count", b"0", via="part")

    def add(_):
        with store.lease("count.lock"):
            store.put("count", b"%d" % (int(store.read("count")) + 1), via="part")

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(add, range(12)))
    assert store.read("count") == b"12"


def test_a_living_holder_keeps_its_lease_and_a_silent_one_loses_it(s3, monkeypatch):
    monkeypatch.setattr(leases, "EXPIRY_S", 3)
    store, awake, renew = Store.at(s3), threading.Event(), leases.RemoteLease._renew
    monkeypatch.setattr(leases.RemoteLease, "_renew", lambda lease: awake.is_set() and renew(lease))
    awake.set()
    with store.lease("a.lock") as first:
        with pytest.raises(Busy), store.lease("a.lock", wait=False):
            pass
        first.confirm()
        awake.clear()
        with store.lease("a.lock") as second:
            awake.set()
            with pytest.raises(StoreError, match="another took over"):
                first.confirm()
            second.confirm()


def test_reads_cross_blocks_and_never_mix_two_versions(s3, monkeypatch):
    monkeypatch.setattr(remote, "BLOCK_BYTES", 1000)
    store, random = Store.at(s3), np.random.default_rng(0)
    store.put("a", data := random.bytes(9500), via="part")
    with store.open("a") as file:
        for start, count in random.integers(10_000, size=(30, 2)).tolist():
            file.seek(start)
            assert file.read(count) == data[start : start + count]
    store.put("b", data, via="part")
    with pytest.raises(StoreError, match="changed while"), store.open("b") as file:
        store.put("b", data[::-1], via="part")
        file.read(1)


def test_a_store_that_cannot_be_used_is_a_wrong_call(s3, monkeypatch, request):
    def refused(url, words):
        remote.connection.cache_clear()
        with pytest.raises(UsageError, match=words) as error:
            Store.at(url)
        assert SECRET not in str(error.value)

    request.addfinalizer(remote.connection.cache_clear)
    refused("s3://absent/data", "bucket absent does not exist")
    refused(f"s3://key:a/{SECRET}@walks/data", "put the credentials in the environment")
    refused("s4://walks/data", "no store that fsspec knows")
    refused("s3://walks/ready", "is a file")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"not-{SECRET}")
    refused(s3, "was refused; check .*AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_ports(1)[0]}")
    refused(s3, "cannot be reached .*AWS_ENDPOINT_URL")
