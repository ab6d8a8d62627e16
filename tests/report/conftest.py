"""Two reports that the tests share: a sample of a mined corpus, and all of a small dataset whose names are markup."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.harness import corpus
from tests.dataset.made import ID, OTHER_ID, new_dataset, walk
from tests.longtail.mined import reseal
from tests.report.reports import MARKUP, report
from wildnav_data.longtail import embedding
from wildnav_data.longtail.mining import MiningOptions, mine
from wildnav_model.evaluation import evaluate

EPISODES, SAMPLE = 3600, 60


@dataclass
class Study:
    root: Path
    data: Path
    predictions: Path
    tail: Path
    out: Path


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("alice")
    root = home / "work"
    folder = root / ("it's [1] split=val" + "*" * (os.name != "nt"))
    with pytest.MonkeyPatch.context() as patch, contextlib.chdir(home):
        patch.setattr(corpus, "PLACES", [("L'Aquila", "IT"), ('The "Hague" & 100%', "NL"), ("__proto__", None)])
        # Compiling UMAP takes a minute. Few rows are laid out without it.
        patch.setattr(embedding, "MIN_FOR_UMAP", EPISODES)
        data, made_up = corpus.make_corpus(folder, EPISODES)
        study = Study(home, data, folder / "o'clock.parquet", folder / "tail", root / "report")
        mine(MiningOptions(str(data), str(made_up), str(study.tail), 0, True, None), lambda *_: None)
        evaluate.evaluate(evaluate.Request(str(made_up), str(data), study.predictions, benchmark=study.tail))
        inputs = "--predictions", study.predictions, "--predictions", made_up, "--tail", study.tail
        report(data, "--out", study.out, *inputs, "--sample", SAMPLE)
    return study


@pytest.fixture(scope="session")
def marked_up(tmp_path_factory):
    """The report's folder."""
    root = tmp_path_factory.mktemp("marked_up")
    dataset = new_dataset(root / "data")
    named = {"source": f"{MARKUP}.mp4", "city": MARKUP, "country": MARKUP, "license": MARKUP}
    walk(ID, url="javascript:alert(1)//http://", **named).publish(dataset)
    walk(OTHER_ID, url="https://example.org/watch?v=1").publish(dataset)
    for path in (root / "data").glob(f"*/**/{ID}.parquet"):
        table = pq.ParquetFile(path).read()
        rows = table.to_pylist()
        for row in rows:
            if "detail" in row:
                row["detail"] = f"detail {MARKUP}"
            if "rationale" in row:
                row["rationale"]["planning"]["text"] = f"plan {MARKUP}"
                row["objects"][0]["category"] = row["rationale"]["perception"][0]["category"] = MARKUP
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
        if path.parent.name != "videos":
            reseal(path)
    episodes = pq.read_table(root / "data/episodes").to_pylist()
    said = {"ade": 0.0, "fde": 0.0, "rationale": f"said {MARKUP}", "meta_action": MARKUP}
    rows = [{"episode_id": row["episode_id"], "waypoints": row["future"], **said} for row in episodes]
    pq.write_table(pa.Table.from_pylist(rows), root / "said.parquet")
    report(root / "data", "--out", root / "report", "--predictions", root / "said.parquet")
    return root / "report"
