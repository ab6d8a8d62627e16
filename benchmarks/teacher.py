"""How full the client keeps a server that takes 200 ms an answer: python -m benchmarks.teacher [REQUESTS...]

It times all that a build does to explain stored frames: reading them, cutting episodes, encoding ten images a
request, checking each answer and storing it. The server is another process.
"""

import asyncio
import json
import multiprocessing
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import numpy as np

from tests.dataset.made import MadeWalk, new_dataset, walk
from tests.teacher.server import MODEL, Request, completion, rationale
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.settings import resolve_settings
from wildnav_data.stages.explain import open_conversations, published_frames
from wildnav_data.teacher.client import Client
from wildnav_data.teacher.server import Server

DELAY_S, ROUNDS, VIDEOS, STRIDE_S = 0.2, 50, 4, 3
IMAGE_BYTES = 50_000
"""Of a street at 640 px. Nobody decodes them here, so noise serves."""
TARGET = 0.9


class NoisyWalk(MadeWalk):
    def frames(self):
        rng = np.random.default_rng(0)
        for frame in super().frames():
            yield frame | {"image": frame["image"] | {"bytes": rng.bytes(IMAGE_BYTES)}}


class FixedDelay(asyncio.BufferedProtocol):
    """Does next to nothing with a request, as it shares the machine with the client."""

    def connection_made(self, transport):
        self.transport, self.buffer, self.filled = transport, memoryview(bytearray(2**20)), 0

    def get_buffer(self, _):
        return self.buffer[self.filled :]

    def buffer_updated(self, size):
        self.filled += size
        head = re.match(rb"(?is).*?content-length: (\d+).*?\r\n\r\n", self.buffer[: min(self.filled, 4096)])
        if head and self.filled == head.end() + int(head[1]):
            self.filled = 0
            asyncio.get_running_loop().call_later(DELAY_S, self.transport.write, self.reply)


def serve(pipe: Connection) -> None:
    said = {"messages": [{"content": [{"text": "those pictures: (-5.2, 0.0) was taken: straight_keep"}]}]}
    body = json.dumps(completion(rationale(Request(said, {})))[1]).encode()
    FixedDelay.reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

    async def run():
        server = await asyncio.get_running_loop().create_server(FixedDelay, "127.0.0.1", 0, backlog=1024)
        pipe.send(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(run())


def share_of_limit(port: int, requests: int) -> float:
    episodes = {"episodes": {"block_s": 120, "split_by": "video"}}
    settings = resolve_settings(episodes, {"teacher": {"explain": True, "stride_s": STRIDE_S}})
    seconds = 20 + ROUNDS * requests * STRIDE_S // VIDEOS
    with tempfile.TemporaryDirectory() as folder:
        dataset, cache = new_dataset(f"{folder}/data"), Cache.at(f"{folder}/cache")
        walks = [NoisyWalk(walk(f"{number:016x}").video, seconds) for number in range(VIDEOS)]
        for made in walks:
            made.publish(dataset, episodes)
        jobs = [Job(made.video, settings, dataset, cache, None, "") for made in walks]
        with Client(Server.at(f"http://127.0.0.1:{port}", requests, 60, 0), MODEL) as client:

            def explain(job: Job) -> None:
                client.complete(open_conversations(job, published_frames(job)), lambda: None)

            start_s, start_cpu_s = time.perf_counter(), time.process_time()
            with ThreadPoolExecutor(VIDEOS) as videos:
                list(videos.map(explain, jobs))
            wall_s, cpu_s = time.perf_counter() - start_s, time.process_time() - start_cpu_s
    answers = client.usage.replies
    share = answers / wall_s / (requests / DELAY_S)
    print(
        f"{requests:3} in flight: {answers / wall_s:6.1f} answers/s, {share:.1%} of {requests / DELAY_S:.0f}; "
        f"{1000 * cpu_s / answers:.1f} ms of CPU for each of {answers}"
    )
    return share


if __name__ == "__main__":
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(theirs,), daemon=True).start()
    port = ours.recv()
    shares = [share_of_limit(port, requests) for requests in map(int, sys.argv[1:] or [8, 16, 32])]
    sys.exit(f"below {TARGET:.0%}" if min(shares) < TARGET else 0)
