"""A rerun with nothing to do, on S3 (SeaweedFS on loopback; needs `weed`) and on disk."""

import argparse
import logging
import os
import tempfile
import time
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from tests.builder.support import whole_plan
from tests.dataset.made import walk
from tests.s3_server import BUCKET, environment, running_server
from wildnav_data.builder.build import Build, make_plan
from wildnav_data.builder.options import BuildOptions
from wildnav_data.dataset.card import refresh_card
from wildnav_data.dataset.commit import write_description
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.store import Store
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.job import Job
from wildnav_data.video.sources import find_sources
from wildnav_format.dataset import table_path
from wildnav_format.folder import thread_map
from wildnav_format.schema import VIDEOS, VideoRecord


class Requests(logging.Handler):
    """s3fs logs each call."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += str(record.msg).startswith("CALL")


def prepare(root: str, videos: int, model: VideoRecord) -> None:
    """Only sources and rows, since a rerun opens nothing else."""
    store = Store.at(root)
    thread_map(lambda number: store.put(f"in/{number}.mp4", b"%d" % number, via=f"{number}.part"), range(videos))
    dataset, cache = Dataset.open_or_new(f"{root}/data"), Cache.at(f"{root}/cache")
    plan = whole_plan(find_sources([f"{root}/in"]), dataset, cache)
    write_description(dataset, plan.description)

    def publish(job: Job) -> None:
        video, footage = job.video, job.footage_id
        row = msgspec.to_builtins(model) | msgspec.to_builtins(video)
        row |= {"footage_id": footage, "build_id": job.build_id(footage), "files": []}
        row["settings"] = plan.settings.model_dump_json()
        with dataset.store.create(table_path("videos", video.video_id)) as file:
            pq.write_table(pa.Table.from_pylist([row], VIDEOS), file)

    thread_map(publish, plan.jobs)
    refresh_card(dataset)


def rerun(root: str) -> int:
    options = BuildOptions((f"{root}/in",), f"{root}/data", cache=f"{root}/cache")
    Build(options, plan := make_plan(options)).run(lambda _, attempt: attempt(lambda _: None))
    return len(plan.unchanged)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=2000)
    videos = parser.parse_args().videos
    log = logging.getLogger("s3fs")
    log.setLevel(logging.DEBUG)
    log.addHandler(requests := Requests())
    with tempfile.TemporaryDirectory() as folder, running_server(Path(folder)) as endpoint:
        os.environ.update(environment(endpoint))
        model = walk().publish(Dataset.open_or_new(f"{folder}/model"))
        print("| Store | Videos up to date | Requests | Seconds | CPU seconds |\n|---|---|---|---|---|")
        for name, root in ("Disk", f"{folder}/disk"), ("S3", f"s3://{BUCKET}/rerun"):
            prepare(root, videos, model)
            requests.count, wall_s, cpu_s = 0, time.perf_counter(), time.process_time()
            unchanged = rerun(root)
            wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
            print(f"| {name} | {unchanged:,} | {requests.count:,} | {wall_s:.2f} | {cpu_s:.2f} |")


if __name__ == "__main__":
    main()
