"""The bytes that an epoch fetches from S3 (SeaweedFS on loopback; needs `weed`), for several numbers of loaders.

python -m benchmarks.loader_traffic [--videos 16] [--minutes 30] [--frame-kb 40]

A proxy in front of the server counts them. Each rank runs in a process of its own, one after another.
"""

import argparse
import multiprocessing
import os
import random
import socket
import socketserver
import tempfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unittest import mock

import s3fs

from tests.dataset import made
from tests.s3_server import BUCKET, environment, running_server
from wildnav_model.data.dataset import Dataset, Episodes
from wildnav_model.data.images import ImageSource
from wildnav_model.data.loader import Loader
from wildnav_model.data.sampler import Sampler
from wildnav_model.recipes.settings import TrainingSettings
from wildnav_model.training.loop import rank_keys

URL = f"s3://{BUCKET}/data"
TRAINING = TrainingSettings(batch_size=64, device_batch_size=4)
"""As in the paper's recipes."""
RANKS_AND_WORKERS = (1, 0), (1, 16), (8, 2), (16, 0)


class CountingProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._port = port
        self.received: list[int] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=lambda: sum(_forward(client, server)), daemon=True).start()
            for size in _forward(server, client):
                self.received.append(size)


def _forward(source: socket.socket, target: socket.socket) -> Iterator[int]:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 20):
            yield len(data)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def make_dataset(folder: Path, videos: int, seconds: int, frame_bytes: int) -> int:
    """Uploads made-up walks whose tiny JPEGs are padded to a real size. Returns the bytes of frames and episodes."""
    jpeg = made.jpeg(0)
    with mock.patch.object(made, "jpeg", lambda _: jpeg + random.randbytes(frame_bytes - len(jpeg))):
        for number in range(videos):
            walk = made.walk(f"{number:016x}", given_split="train")
            walk.seconds = seconds
            walk.publish(made.new_dataset(folder), {"episodes": {"block_s": 120}})
    s3fs.S3FileSystem(skip_instance_cache=True).put(str(folder), URL, recursive=True, batch_size=2)
    return sum(path.stat().st_size for table in ("frames", "episodes") for path in (folder / table).rglob("*.parquet"))


def load_epoch(rank: int, ranks: int, workers: int) -> None:
    multiprocessing.set_start_method("fork", force=True)  # as in a rank that torchrun started
    dataset = Dataset.open(URL)
    episodes = Episodes.of(dataset.shards)
    sampler = Sampler([len(episodes)], [1], 0, TRAINING.batch_size)
    keys = rank_keys(sampler, TRAINING, "far", range(len(episodes) // TRAINING.batch_size), rank, ranks)
    for batch in Loader([episodes], dataset.task, ImageSource((32, 18))).batches(keys, workers):
        assert batch.images is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=16)
    parser.add_argument("--minutes", type=int, default=30, help="of each video")
    parser.add_argument("--frame-kb", type=int, default=40)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder)) as endpoint:
        os.environ.update(environment(endpoint))
        stored = make_dataset(Path(folder, "data"), args.videos, 60 * args.minutes, 1000 * args.frame_kb)
        proxy = CountingProxy(int(endpoint.rpartition(":")[2]))
        os.environ.update(environment(f"http://127.0.0.1:{proxy.server_address[1]}"))
        print(f"{stored / 1e6:,.0f} MB stored.\n\n| Ranks | Workers each | MB fetched | Of stored |\n|---|---|---|---|")
        processes = multiprocessing.get_context("forkserver")
        processes.set_forkserver_preload(["wildnav_model.training.loop"])
        for ranks, workers in RANKS_AND_WORKERS:
            proxy.received.clear()
            for rank in range(ranks):
                process = processes.Process(target=load_epoch, args=(rank, ranks, workers))
                process.start()
                process.join()
                assert process.exitcode == 0
            fetched = sum(proxy.received)
            print(f"| {ranks} | {workers} | {fetched / 1e6:,.0f} | {fetched / stored:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
