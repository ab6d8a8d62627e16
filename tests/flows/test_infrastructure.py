"""What docker/ and infra/ promise, as far as it shows without an engine or a cluster."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from wildnav_flows.cli import commands as wildnav_flows

from wildnav_model.cli.main import commands as wildnav_model

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "infra/compose/compose.yaml").read_text())["services"]
OBJECTS = [one for path in ROOT.glob("infra/kubernetes/*.yaml") for one in yaml.safe_load_all(path.read_text())]
FACTORY, TRAINING = ((ROOT / f"docker/{name}.Dockerfile").read_text() for name in ("factory", "training"))
SECRET = re.compile("PASSWORD|KEY|TOKEN|AUTH_STRING")


def found(tree, key):
    """Every mapping that has this key."""
    if isinstance(tree, dict):
        return [tree] * (key in tree) + found(list(tree.values()), key)
    return [one for branch in tree for one in found(branch, key)] if isinstance(tree, list) else []


CONTAINERS = {container["name"]: container for container in found(OBJECTS, "image")}


def variables(container):
    return {variable["name"]: variable.get("value") for variable in container.get("env", [])}


def of_kind(kind):
    return [one for one in OBJECTS if one["kind"] == kind]


def test_nothing_is_published_beyond_loopback_or_the_namespace():
    published = {name: service["ports"] for name, service in COMPOSE.items() if "ports" in service}
    assert published == {"prefect": ["127.0.0.1:4200:4200"], "store": ["127.0.0.1:8333:8333"]}
    assert not found(COMPOSE, "network_mode") + found(OBJECTS, "hostNetwork") + found(OBJECTS, "hostPort")
    assert not of_kind("Ingress") + found(of_kind("Service"), "type")
    policies = [policy["spec"] for policy in of_kind("NetworkPolicy")]
    assert {"podSelector": {}, "policyTypes": ["Ingress"]} in policies
    assert all(
        rule["from"] and all(peer.keys() == {"podSelector"} for peer in rule["from"])
        for policy in policies
        for rule in policy.get("ingress", [])
    )


def test_every_server_asks_for_a_password():
    wanted = {
        "postgres": "POSTGRES_PASSWORD",
        "prefect": "PREFECT_SERVER_API_AUTH_STRING",
        "store": "AWS_SECRET_ACCESS_KEY",
        "factory": "RAY_AUTH_TOKEN",
        "teacher": "VLLM_API_KEY",
    }
    assert all(variable in COMPOSE[service]["environment"] for service, variable in wanted.items())
    for container, service in {"postgres": "postgres", "prefect": "prefect", "vllm": "teacher"}.items():
        assert wanted[service] in variables(CONTAINERS[container])
    assert "RAY_AUTH_MODE=token" in FACTORY
    assert of_kind("RayCluster")[0]["spec"]["authOptions"] == {"mode": "token"}


def test_passwords_have_no_default_and_the_script_makes_each_once(tmp_path):
    script = [ROOT / "infra/make-secrets.sh", tmp_path / ".env"]
    subprocess.run(script, check=True)
    text = script[1].read_text()
    made = dict(line.split("=") for line in text.splitlines())
    assert len(set(made.values())) == len(made) and min(map(len, made.values())) >= 48
    assert script[1].stat().st_mode & 0o077 == 0
    assert subprocess.run(script, capture_output=True).returncode and script[1].read_text() == text

    for service in COMPOSE.values():
        for name, value in service["environment"].items():
            if SECRET.search(name):
                assert re.fullmatch(r"\$\{(\w+):\?.*\}", value)[1] in made
    for container in CONTAINERS.values():
        assert not any(value for name, value in variables(container).items() if SECRET.search(name))
    references = [variable["secretKeyRef"] for variable in found(OBJECTS, "secretKeyRef")]
    assert {reference["key"] for reference in references if reference["name"] == "passwords"} <= made.keys()


def test_nothing_phones_home():
    for setting in "RAY_USAGE_STATS_ENABLED=0", "PREFECT_SERVER_ANALYTICS_ENABLED=false", "DO_NOT_TRACK=1":
        assert setting in FACTORY
    (home,) = re.findall(r"ENV HOME=(\S+)", FACTORY)
    assert f"echo '{{}}' > {home}/ray_bootstrap_config.yaml" in FACTORY
    mounts = [volume.split(":")[-1] for volume in COMPOSE["factory"]["volumes"]]
    mounts += [mount["mountPath"] for mount in found(OBJECTS, "mountPath")]
    assert not any(Path(home).is_relative_to(mount) for mount in mounts)
    assert COMPOSE["factory"]["environment"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert "-master.telemetry=false" in COMPOSE["store"]["command"]
    assert COMPOSE["teacher"]["environment"]["VLLM_NO_USAGE_STATS"] == "1"
    assert variables(CONTAINERS["vllm"])["VLLM_NO_USAGE_STATS"] == "1"


def test_the_teacher_and_training_have_their_own_node_pools():
    pools = {
        pod["containers"][0]["name"]: pod["nodeSelector"]["wildnav/pool"] for pod in found(OBJECTS, "nodeSelector")
    }
    assert pools == {"vllm": "teacher", "train": "training", "ray": "factory"}


def test_the_images_install_extras_and_files_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = {extra for listed in re.findall(r"/source\[(.*?)\]", FACTORY + TRAINING) for extra in listed.split(",")}
    assert {"flows", "deepspeed"} <= extras <= project["project"]["optional-dependencies"].keys()
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all((ROOT / name).exists() for name in sent)
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {package.split("/")[0] for package in packages} | {"constraints-v100.txt"} <= set(sent)
    assert "--constraint /source/constraints-v100.txt" in TRAINING


def test_the_commands_options_and_variables_exist():
    serve = wildnav_flows.commands["serve"]
    for _, *words in COMPOSE["factory"]["command"], CONTAINERS["flows"]["command"]:
        assert serve.make_context("serve", words[words.index("--") + 1 :]).params["ray"]
    verb, *words = CONTAINERS["train"]["args"]
    assert wildnav_model.commands[verb].make_context(verb, words).params["resume"]
    named = set(re.findall(r"WILDNAV_\w+", "".join(path.read_text() for path in ROOT.glob("infra/*/*.yaml"))))
    assert named - {option.envvar for option in serve.params} == {"WILDNAV_TEACHER_KEY"}


@pytest.mark.slow
def test_rays_options_and_prefects_settings_exist():
    from prefect.settings import Settings
    from prefect.settings.legacy import _get_valid_setting_names
    from ray.scripts.scripts import start

    for _, *words in COMPOSE["factory"]["command"], CONTAINERS["flows"]["command"]:
        start.make_context("start", words[: words.index("--")])
    named = set(re.findall(r"\bPREFECT_\w+", FACTORY + str(COMPOSE) + str(OBJECTS))) - {"PREFECT_LOGIN"}
    assert named <= _get_valid_setting_names(Settings)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not on PATH")
def test_the_scripts_pass_shellcheck():
    scripts = [*ROOT.glob("docker/*.sh"), *ROOT.glob("infra/*.sh"), *ROOT.glob("infra/slurm/*")]
    subprocess.run(["shellcheck", *scripts], check=True)
