"""Runs `wildnav mine` in this process, so that UMAP is compiled once, and changes its inputs."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from click.testing import CliRunner

from wildnav_data.cli.main import commands


@dataclass
class Inputs:
    data: Path
    predictions: Path

    def mine(self, out, *options, status=0):
        arguments = ["mine", self.data, self.predictions, "--out", out, *options]
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def table(self):
        return pq.read_table(self.predictions)

    def labels(self, columns=("split", "meta_action", "objects")):
        """The dataset's rows, in the order of the predictions."""
        table = pq.read_table(self.data / "episodes", columns=["episode_id", *columns])
        by_id = {row["episode_id"]: row for row in table.to_pylist()}
        return [by_id[key] for key in self.table()["episode_id"].to_pylist()]

    def in_split(self, split):
        return np.array([row["split"] == split for row in self.labels(["split"])])

    def mining_set(self):
        """The labels and the predictions of the mine split."""
        return [row for row in self.labels() if row["split"] == "mine"], self.table().filter(self.in_split("mine"))

    def saved(self, path, table=None, **columns):
        table = self.table() if table is None else table
        for name, values in columns.items():
            table = table.set_column(table.column_names.index(name), name, pa.array(values, table[name].type))
        pq.write_table(table, path)
        return Inputs(self.data, path)

    def hard_where(self, path, is_hard):
        errors = np.where(is_hard, 2 + np.random.default_rng(0).random(len(is_hard)), 0.1)
        return self.saved(path, ade=errors, fde=errors)


def rows(tail, name="episodes"):
    return pq.read_table(tail / f"{name}.parquet").to_pylist()


def summary(tail):
    return json.loads((tail / "tail.json").read_text("utf-8"))


def listed(tail, name):
    return (tail / "sets" / f"{name}.txt").read_text("utf-8").splitlines()


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def rewrite(path, change):
    """Has `change` alter each row of a dataset's file in place, as if it had been published so."""
    table = pq.ParquetFile(path).read()
    changed = table.to_pylist()
    for row in changed:
        change(row)
    pq.write_table(pa.Table.from_pylist(changed, table.schema), path)
    if path.parent.name != "videos":
        reseal(path)


def reseal(path):
    """Makes a video's row describe its file as that now is."""
    data = next(folder for folder in path.parents if (folder / "dataset.json").exists())

    def describe(record):
        (file,) = (file for file in record["files"] if data / file["path"] == path)
        file.update(bytes=path.stat().st_size, sha256=hashlib.sha256(path.read_bytes()).hexdigest())

    rewrite(data / "videos" / path.name, describe)
