"""The real command on a real Ray cluster: a head with one CPU, and a second node that does as it is told."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import wildnav_data
from tests.cli.cluster.nodes import OrderedNode, until
from tests.cli.command import QUICK, table, wildnav
from tests.cli.stragglers import build_with_stragglers
from tests.dataset.made import new_dataset
from tests.ray_cluster import Node, ray_cluster
from wildnav_data.builder.verification import verify
from wildnav_data.cli.main import commands

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Ray has clusters only on Linux")


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return tmp_path_factory.mktemp("orders")


@pytest.fixture
def node(orders):
    yield OrderedNode(orders)
    for order in orders.iterdir():
        order.unlink()


@pytest.fixture(scope="module")
def cluster(orders):
    with ray_cluster(Node(), OrderedNode(orders, gpus=2)) as running:
        yield running


@contextmanager
def started(cluster, program, *arguments):
    with subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | cluster.env,
        cwd=Path(__file__).parents[3],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def building(built, cluster, *more):
    where = "--out", built.data, "--cache", built.cache, "--ray", cluster.address, "--city", "Zürich [red]"
    # A shell's background job, which pytest may be, hands down that Ctrl-C is ignored.
    program = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program += "from wildnav_data.cli.main import main; main()"
    return started(cluster, program, "build", built.videos, *QUICK, *built.options, *where, *more)


def driving(cluster, name):
    return started(cluster, f"from tests.cli.cluster.drivers import {name}; {name}({cluster.address!r})")


def finish(driver, status=0):
    output = driver.communicate(timeout=500)[0]
    assert driver.returncode == status and "Traceback" not in output, output
    return output


def forget(built, *stages):
    for stage in stages:
        for entry in built.cache.glob(f"stages/*/{stage}-*"):
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def other_code(folder):
    copy = shutil.copytree(Path(wildnav_data.__file__).parent, folder / "other/wildnav_data")
    with (copy / "episodes/geometry.py").open("a") as file:
        file.write("# edited\n")
    return copy.parent


def assert_whole(built, reference):
    findings = verify(new_dataset(built.data))
    assert (findings.faults, findings.notices) == ([], [])
    assert built.rows() == reference.rows()
    assert not list(built.root.rglob("*.marker*"))


def test_no_address_starts_a_cluster_or_hangs(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").write_text("never opened")
    monkeypatch.setenv("RAY_ADDRESS", "local")

    def refusal(*options):
        result = CliRunner().invoke(commands, ["build", str(tmp_path), "--out", str(tmp_path / "data"), *options])
        assert result.exit_code == 2, result.output
        return result.output

    for address in "", " ", "local", "auto", "localhost", "ray://localhost:10001", "localhost:0", "localhost:99999":
        assert "takes the HOST:PORT" in refusal("--ray", address)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "No Ray cluster answers" in refusal("--ray", address)
        assert "Give one of them" in refusal("--ray", address, "--workers", "2")
    assert not (tmp_path / "data").exists()


@pytest.mark.slow
def test_a_killed_worker_and_a_killed_driver_leave_the_rows_of_a_local_build(unbuilt, reference, cluster, node):
    shutil.rmtree(unbuilt.cache)
    node.order("hang", ["open", ".mp4"])
    with building(unbuilt, cluster) as driver:
        first = node.hung_worker(driver)
        node.order("hang", ["os.rename", "/stages/"])
        first.kill()
        assert node.hung_worker(driver) in cluster.workers()
        driver.kill()
    until(lambda: not cluster.workers())
    with building(unbuilt, cluster) as driver:
        finish(driver)
    assert_whole(unbuilt, reference)


@pytest.mark.slow
def test_each_gpu_has_one_actor_which_loads_its_model_once_and_ends_on_cancelling(cluster):
    with driving(cluster, "two_gpus") as driver:
        finish(driver)


@pytest.mark.slow
def test_a_node_with_other_code_is_refused(unbuilt, cluster, node, tmp_path):
    node.order("code", str(other_code(tmp_path)))
    with building(unbuilt, cluster) as driver:
        assert "runs wildnav" in finish(driver, 2)
    assert not (unbuilt.data / "dataset.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("folder", "words"), [("videos", "source"), ("cache", "cache"), ("data", "dataset")])
def test_a_node_with_another_disk_at_the_same_path_is_refused(built, cluster, node, tmp_path, folder, words):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount")
    other = shutil.copytree(built.root / folder, tmp_path / "other disk")
    node.order("disk", [str(other), str(built.root / folder)])
    with building(built, cluster, "--camera-height", 1.6) as driver:
        assert f"does not see the {words}" in finish(driver, 2)


@pytest.mark.slow
def test_a_killed_node_costs_nothing(unbuilt, reference, node):
    forget(unbuilt, "track")
    node.order("hang", ["os.rename", "/track-"])
    with ray_cluster(Node()) as cluster:
        doomed = cluster.add(OrderedNode(node.orders, cpus=2))
        with building(unbuilt, cluster) as driver:
            assert node.hung_worker(driver).cmdline()[0].startswith("ray::track+anonymize"), "as the dashboard names it"
            cluster.kill(doomed)
            finish(driver)
    assert_whole(unbuilt, reference)


@pytest.mark.slow
def test_a_hung_decoder_costs_only_its_video_until_the_rerun(unbuilt, reference, cluster, node):
    forget(unbuilt, "track")
    node.order("hang", ["open", ".mp4"])
    with building(unbuilt, cluster, "--timeout", 45) as driver:
        hung = node.hung_worker(driver)
        assert "a step gave no result in 45 s" in finish(driver, 1)
    until(lambda: not hung.is_running())
    assert len(table(unbuilt.rows(), "videos")) == 1
    with building(unbuilt, cluster) as driver:
        finish(driver)
    assert_whole(unbuilt, reference)


@pytest.mark.slow
def test_a_stalled_download_and_a_hung_video_hold_up_no_other(cluster, tmp_path):
    published, output = build_with_stragglers(tmp_path, "--ray", cluster.address, env=cluster.env)
    assert published == {f"{number:03}.mp4" for number in range(1, 99)} and "100 built" in output


@pytest.mark.slow
def test_ctrl_c_ends_the_tasks(unbuilt, cluster, node):
    forget(unbuilt, "track")
    node.order("hang", ["open", ".mp4"])
    with building(unbuilt, cluster) as driver:
        node.hung_worker(driver)
        driver.send_signal(signal.SIGINT)
        assert "Interrupted" in finish(driver, 130)
    until(lambda: not cluster.workers())


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["data", "cache"])
def test_a_disk_that_really_fills_up_is_named_and_the_rerun_completes(unbuilt, reference, cluster, folder):
    disk = unbuilt.root / folder
    shutil.rmtree(disk, ignore_errors=True)
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this user may not mount")
    try:
        with building(unbuilt, cluster) as driver:
            assert "No space left on device" in finish(driver, 1)
        assert verify(new_dataset(unbuilt.data)).faults == []
        subprocess.run(["mount", "-o", "remount,size=100m", disk], check=True)
        with building(unbuilt, cluster) as driver:
            finish(driver)
        assert_whole(unbuilt, reference)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.slow
def test_track_gives_the_local_trajectory_at_a_relative_path(built, cluster, tmp_path):
    track = "track", built.videos / "long.mp4", "--no-detect", "--cache", built.cache, *built.options
    wildnav(*track, "--out", "here.csv", cwd=tmp_path)
    forget(built, "motion")
    wildnav(
        *track, "--out", "there.csv", "--ray", "auto", cwd=tmp_path, env=cluster.env | {"RAY_ADDRESS": cluster.address}
    )
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two_runs", "held_by_other_work", "crashing_task"])
def test_a_cluster_that_is_in_use(cluster, name):
    with driving(cluster, name) as driver:
        assert "Waiting for a CPU" in finish(driver) or name != "held_by_other_work"


@pytest.mark.slow
def test_a_cluster_without_resources_then_with_nodes_that_come_and_go(unbuilt, node, tmp_path):
    (paper := unbuilt.root / "paper.yaml").write_text("reconstruct: {backend: pi3x}")
    unbuilt.first_build("--dry-run")  # the copied files are new to the cache, and hashing them needs no GPU
    with ray_cluster(Node(cpus=0)) as cluster:
        with building(unbuilt, cluster) as driver:
            assert "has no CPUs" in finish(driver, 2)
        first = cluster.add(Node())
        with building(unbuilt, cluster, "--config", paper) as driver:
            assert "need a GPU" in finish(driver, 2)
        assert not unbuilt.data.exists()
        with driving(cluster, "until_no_node_is_left") as driver:
            assert any(f"working on {first}" in line for line in driver.stdout)
            cluster.kill(first)
            node.order("code", str(other_code(tmp_path)))
            second = cluster.add(OrderedNode(node.orders, cpus=1))
            assert any("is left out for now, since it runs wildnav" in line for line in driver.stdout)
            (node.orders / "code").unlink()
            for process in cluster.workers(idle=True):  # as restarting it with the right code does
                process.kill()
            assert any(f"working on {second}" in line for line in driver.stdout)
            cluster.kill(second)
            assert "is gone" in finish(driver)


@pytest.mark.slow
def test_a_task_of_a_lost_node_goes_to_one_that_was_still_being_checked_when_it_began():
    with ray_cluster(Node(cpus=0)) as cluster:
        first = cluster.add(Node())
        with driving(cluster, "outliving_its_first_node") as driver:
            assert "ready\n" in driver.stdout
            cluster.add(Node())
            assert "submitted\n" in driver.stdout
            cluster.kill(first)
            finish(driver)


@pytest.mark.slow
def test_a_port_that_is_not_rays_and_a_head_that_dies_end_the_command(tmp_path):
    (tmp_path / "a.mp4").write_text("never opened")
    with ray_cluster() as cluster:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            build = "build", tmp_path, "--out", tmp_path / "data", "--ray", f"127.0.0.1:{silent.getsockname()[1]}"
            assert "could not be joined" in wildnav(*build, status=2, env=cluster.env)
        head = cluster.add(Node())
        with driving(cluster, "until_no_node_is_left") as driver:
            assert any(f"working on {head}" in line for line in driver.stdout)
            cluster.kill(head)
            assert driver.wait(500) != 0
