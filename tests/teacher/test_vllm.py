"""Against a real server. `make test-vllm` starts one with a model so small that most of its answers are wrong."""

import os
import re

import pytest

from tests.cli.command import table, wildnav
from tests.dataset.made import all_rows
from tests.teacher.test_footage import CONFIG, render

URL, MODEL = os.environ.get("WILDNAV_TEST_TEACHER"), os.environ.get("WILDNAV_TEST_TEACHER_MODEL")
CHECKS = ("truncated", "schema", "meta-action", "trajectory", "hindsight")


@pytest.mark.skipif(not URL, reason="WILDNAV_TEST_TEACHER does not name a server; `make test-vllm` starts one")
def test_a_real_server_explains_and_screens(tmp_path):
    build = render(tmp_path, 13, "teacher: {stride_s: 1, attempts: 2, max_tokens: 320}")
    data, asking = tmp_path / "data", ("--teacher", URL, "--teacher-model", MODEL, "--teacher-requests", 4)
    assert f"does not serve absent, but {MODEL}" in wildnav(*build, *asking, "--teacher-model", "absent", status=2)

    output = wildnav(*build, *asking, timeout_s=3000)
    print(output)
    episodes = table(all_rows(data), "episodes")
    assert len(episodes) == 4
    for episode in episodes:
        print(episode["t"], episode["rationale_attempts"], episode["rationale_text"] or episode["rationale_failure"])
        assert episode["rationale_source"] == "teacher" or episode["rationale_failure"].startswith(CHECKS)
    assert re.search(r"[1-9][\d,]* tokens in and [1-9]", output)
    assert "every invariant holds" in wildnav("verify", data)
    assert "no answers were paid for" in wildnav(*build, *asking)

    (tmp_path / "config.yaml").write_text(CONFIG + "teacher: {explain: false}\nvlm_screen: {enabled: true}")
    print(wildnav(*build, *asking, "--reprocess", timeout_s=3000))
    # No model is this good at counting unless the server enforces the schema.
    assert "unscreened" not in {span["verdict"] for span in table(all_rows(data), "spans")}
    assert "every invariant holds" in wildnav("verify", data)
