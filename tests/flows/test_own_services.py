"""A user who already has a Prefect server with a password, a bucket and a teacher."""

import signal

import httpx
import pytest

from tests.flows.serving import QUICK_CONFIG, free_port, render, serving, wildnav_flows
from tests.s3_server import s3, s3_server  # noqa: F401
from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.store import Store

pytestmark = pytest.mark.slow


def test_a_sweep_of_a_bucket_on_the_users_server(tmp_path, s3):  # noqa: F811
    render(tmp_path / "walk.mp4", seed=1)
    Store.at(f"{s3}/inbox").put("São Paulo/walk.mp4", (tmp_path / "walk.mp4").read_bytes(), via="part")
    (tmp_path / "config.yaml").write_text(QUICK_CONFIG)
    (tmp_path / "other").mkdir()
    port, login = free_port(), {"PREFECT_API_AUTH_STRING": "me:secret"}
    address = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    teacher = f"--teacher=http://127.0.0.1:{free_port()}/token-in-path/v1"
    options = [f"--inbox={s3}/inbox", f"--dataset={s3}/data", f"--config={tmp_path}/config.yaml", "--workers=1"]

    with serving(tmp_path, teacher, port=port, **login) as first:
        assert httpx.post(f"{first.origin}/api/flows/filter", trust_env=False).status_code in (401, 403)
        assert "PREFECT_API_AUTH_STRING" in wildnav_flows(tmp_path, "serve", status=2, **address)
        dry = first.start("build-city", city="Oslo", source="walk.mp4", dataset="unmade", dry_run=True)
        assert first.ended(dry) == ("COMPLETED", "A dry run: 1 video to do, 0 up to date.")
        assert "Would ask" in first.artifact(dry)["data"]
        assert "token-in-path" not in str([first.deployment("build-city"), first.logs(dry), first.artifact(dry)])
        assert not (tmp_path / "unmade").exists()

        # From here on, the first serves only as the server.
        first.process.send_signal(signal.SIGSTOP)
        try:
            with serving(tmp_path / "other", *options, port=port, **login, **address) as second:
                assert second.ended(second.bring_forward("sweep-inbox"))[1] == "1 video built, 0 up to date."
        finally:
            first.process.send_signal(signal.SIGCONT)

    assert not (tmp_path / "other/home").exists()
    assert [record.city for record in Dataset.open(f"{s3}/data").records().values()] == ["São Paulo"]
