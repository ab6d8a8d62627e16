import json
import statistics

import msgspec
import pyarrow.parquet as pq
import pytest
from wildnav_flows.ablation import Row, Scores, locked_folder
from wildnav_flows.model_command import ModelCommand
from wildnav_flows.options import Installation

from tests.cli.command import snapshot
from tests.dataset.made import MadeWalk, new_dataset, walk
from tests.flows.serving import serving, wildnav_flows
from wildnav_format.errors import UsageError


def test_a_row_has_the_mean_and_spread_of_all_seeds_or_nothing():
    row = Row("+Hard", [Scores(0.1, 0.2, 0.5, None, 0.90), Scores(0.3, 0.2, 0.7, 1.0, 0.95)])
    assert row.cells() == ["+Hard", "0.200±0.141", "0.200±0.000", "0.600±0.141", "-", "92.5±3.5"]
    assert Row("base", row.seeds[1:]).cells() == ["base", "0.300", "0.200", "0.700", "1.000", "95.0"]


def test_a_folder_never_mixes_the_results_of_other_inputs(tmp_path):
    data, run, out = tmp_path / "data", tmp_path / "run", tmp_path / "out"

    def claim(folder=out):
        with locked_folder(folder, str(data), run):
            pass

    walk().publish(new_dataset(data))
    with pytest.raises(UsageError, match="not a finished run"):
        claim()
    run.mkdir()
    (run / "run.json").write_text('{"finished": true}')
    with pytest.raises(UsageError, match="other files"):
        claim(data)
    with locked_folder(out, str(data), run), pytest.raises(UsageError, match="Another"):
        claim()

    (out / "predictions").mkdir()
    (out / "predictions/base.parquet").touch()
    claim()
    (run / "weights.safetensors").write_text("trained again")
    with pytest.raises(UsageError, match="The run changed"):
        claim()
    walk("f" * 16).publish(new_dataset(data))
    with pytest.raises(UsageError, match="The dataset and the run changed"):
        claim()


@pytest.mark.slow
def test_the_whole_loop_as_a_command_and_as_a_flow(tmp_path):
    for number, split in enumerate(["train", "mine", "tail_test"] * 3):
        video = walk(f"{number:016x}", f"{number}.mp4", given_split=split).video
        made = MadeWalk(video, seconds=120, speed_mps=0.8 + number / 10)
        made.publish(new_dataset(tmp_path / "data"), {"episodes": {"block_s": 120}})
    options = {"recipe": "blind", "steps": 20}
    ModelCommand(Installation(), None).train([str(tmp_path / "data")], tmp_path / "base", options, print)
    call, out = ("longtail", "data", "base", "--steps=3"), tmp_path / "base-longtail"

    printed = wildnav_flows(tmp_path, *call, "--seeds=2")

    rows = {row["method"]: row["seeds"] for row in json.loads((out / "ablation.json").read_text())["rows"]}
    assert {method: len(seeds) for method, seeds in rows.items()} == {
        "base": 1,
        "+Random": 2,
        "+Hard": 2,
        "+Hard+Random": 2,
    }
    hard = {row["episode_id"] for row in pq.read_table(out / "tail/benchmark.parquet").to_pylist() if row["is_hard"]}
    for seed, scores in enumerate(rows["+Hard"]):
        predicted = pq.read_table(out / f"predictions/hard-steps3-seed{seed}.parquet").to_pylist()
        assert scores["test_all_fde"] == pytest.approx(statistics.mean(row["fde"] for row in predicted))
        assert scores["test_hard_ade"] == pytest.approx(
            statistics.mean(row["ade"] for row in predicted if row["episode_id"] in hard)
        )
    assert rows["+Hard"][0] != rows["+Hard"][1]
    assert {json.loads(path.read_text())["steps"] for path in out.glob("runs/*/run.json")} == {3}
    assert Row("", msgspec.convert(rows["+Hard"], list[Scores])).cells()[3] in printed

    assert "without a teacher" in wildnav_flows(tmp_path, *call, "--teacher=http://127.0.0.1:1/v1", status=2)

    done = snapshot(out / "runs") | snapshot(out / "tail")
    (out / "predictions/hard-steps3-seed1.parquet").unlink()
    with serving(tmp_path) as served:
        again = wildnav_flows(tmp_path, *call, "--seeds=2", PREFECT_API_URL=f"{served.origin}/api")
        assert again.endswith(printed[printed.rindex("Method") :])
        (run,) = served.post("/flow_runs/filter")
        assert served.task_runs(run["id"], 1) == {"evaluate hard-steps3-seed1": ("COMPLETED", 1)}
        assert served.artifact(run["id"])["data"] == (out / "ablation.md").read_text("utf-8")

        deployed = served.start("longtail", dataset="data", run="base", fine_tuning={"steps": 3, "seeds": 1})
        assert served.ended(deployed)[0] == "COMPLETED"
        assert "of one seed" in served.artifact(deployed)["data"]

        trained = served.start("train", datasets=["data"], run="next", init="base", training={"steps": 2})
        assert served.ended(trained) == ("COMPLETED", "next is trained: 2 steps of blind.")
        assert any(line.startswith("Trained next") for line in served.logs(trained))
    assert snapshot(out / "runs") | snapshot(out / "tail") == done
