"""What docker/ and infra/ promise, as far as it shows without an engine or a cluster."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from wildnav_flows.cli import commands as wildnav_flows

from wildnav_data.builder.options import BuildOptions
from wildnav_data.settings import Settings, resolve_settings
from wildnav_format.errors import UsageError
from wildnav_model.cli import commands as wildnav_model

ROOT = Path(__file__).parents[2]
KUBERNETES = ROOT / "infra/kubernetes"
COMPOSE_FILE = yaml.safe_load((ROOT / "infra/compose/compose.yaml").read_text())
COMPOSE = COMPOSE_FILE["services"]
COMPOSE_GPU = yaml.safe_load((ROOT / "infra/compose/compose.gpu.yaml").read_text().replace("!reset", ""))
OBJECTS = [one for path in KUBERNETES.rglob("*.yaml") for one in yaml.safe_load_all(path.read_text()) if "kind" in one]
FACTORY, TRAINING = ((ROOT / f"docker/{name}.Dockerfile").read_text() for name in ("factory", "training"))
PORTS = {"prefect": 4200, "store": 8333, "factory": 8265}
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
    assert published == {name: [f"127.0.0.1:{port}:{port}"] for name, port in PORTS.items()}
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


def test_only_the_head_which_runs_the_autoscaler_may_call_kubernetes():
    (cluster,) = of_kind("RayCluster")
    assert cluster["spec"]["enableInTreeAutoscaling"]
    allowed = [pod for pod in found(OBJECTS, "automountServiceAccountToken") if pod["automountServiceAccountToken"]]
    assert allowed == [cluster["spec"]["headGroupSpec"]["template"]["spec"]]


@pytest.mark.slow
def test_rays_autoscaler_grows_each_group_from_nothing_and_a_gpu_gets_all_its_decoders():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    from wildnav_data.pipeline.cluster import IDLE_S, MAX_DECODER_CPUS

    (cluster,) = of_kind("RayCluster")
    config = _derive_autoscaling_config_from_ray_cr(cluster | {"metadata": {"name": "ray", "namespace": "wildnav"}})
    groups = config["available_node_types"]
    assert not groups.pop(config["head_node_type"])["resources"].get("CPU")
    assert all(group["min_workers"] == 0 < group["max_workers"] for group in groups.values())
    assert groups["gpu"]["resources"]["CPU"] / groups["gpu"]["resources"]["GPU"] == 2 * MAX_DECODER_CPUS
    assert "GPU" not in groups["cpu"]["resources"]
    assert config["idle_timeout_minutes"] * 60 >= IDLE_S


def test_the_images_install_extras_and_files_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = {
        extra for listed in re.findall(r"/source[/\w]*\[(.*?)\]", FACTORY + TRAINING) for extra in listed.split(",")
    }
    assert {"flows", "deepspeed"} <= extras <= project["project"]["optional-dependencies"].keys()
    sent = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all(any(ROOT.glob(name)) for name in sent)
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {package.split("/")[0] for package in packages} <= set(sent)
    assert all(
        any(Path(name).match(one) for one in sent) for name in re.findall(r"/source/([^\s\[]+)", FACTORY + TRAINING)
    )
    assert "--constraint /source/constraints.txt" in FACTORY
    assert "--constraint /source/constraints-v100.txt" in TRAINING


def test_the_commands_options_and_variables_exist():
    serve = wildnav_flows.commands["serve"]
    for _, *words in COMPOSE["factory"]["command"], CONTAINERS["flows"]["command"]:
        words = [word.replace("/etc/wildnav", str(KUBERNETES)) for word in words]
        assert serve.make_context("serve", words[words.index("--") + 1 :]).params["ray"]
    verb, *words = CONTAINERS["train"]["args"]
    assert wildnav_model.commands[verb].make_context(verb, words).params["resume"]
    named = set(re.findall(r"WILDNAV_\w+", "".join(path.read_text() for path in ROOT.glob("infra/**/*.yaml"))))
    assert named - {option.envvar for option in serve.params} == {"WILDNAV_TEACHER_KEY"}


def settings_of(**options):
    return resolve_settings(*BuildOptions((), "", **options).settings_layers())


def config_option(command):
    (path,) = [word.removeprefix("--config=") for word in command if word.startswith("--config=")]
    return Path(path)


def test_composes_gpu_stack_builds_with_the_papers_profile():
    (mount,) = COMPOSE["factory"].get("configs", [None])
    assert mount and Path(mount["target"]) == config_option(COMPOSE["factory"]["command"])
    for stack, profile in (COMPOSE_FILE, "cpu"), (COMPOSE_GPU, "paper"):
        config = ROOT / "infra/compose" / stack["configs"][mount["source"]]["file"]
        assert settings_of(config=config) == settings_of(profile=profile)


def test_kubernetes_builds_with_the_papers_profile_and_can_do_without_the_teacher():
    base = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
    assert base.get("components") == ["teacher"]
    assert not any("teacher" in (KUBERNETES / name).read_text().lower() for name in base["resources"])
    config, paper = config_option(CONTAINERS["flows"]["command"]), settings_of(profile="paper")
    assert {"name": "settings", "mountPath": str(config.parent)} in CONTAINERS["flows"]["volumeMounts"]
    assert {"name": "settings", "configMap": {"name": "settings"}} in found(OBJECTS, "configMap")
    generated = [one for one in found(OBJECTS, "files") if one["name"] == "settings"]
    assert [one["files"] for one in generated] == [[config.name]] * 2
    assert settings_of(config=KUBERNETES / "teacher" / config.name) == paper
    alone = settings_of(config=KUBERNETES / config.name)
    assert (alone.perceive, alone.reconstruct, alone.uses_teacher) == (paper.perceive, paper.reconstruct, False)


def vllm_lines():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    lines = [line for page in pages for line in page.read_text(encoding="utf-8").replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True) for line in lines if re.search(r"vllm serve \S", line)]


def test_every_vllm_command_is_composes():
    source = COMPOSE["teacher"]["command"]
    assert source[0] == Settings().teacher.model and CONTAINERS["vllm"]["args"] == source
    assert CONTAINERS["vllm"]["image"] == COMPOSE["teacher"]["image"]
    assert {tuple(words[words.index("serve") + 1 :]) for words in vllm_lines()} == {(*source, "--host=127.0.0.1")}
    # The tests' small model has other sizes, and no reasoning.
    for option in {word.partition("=")[0] for word in source[1:]} - {"--reasoning-parser"}:
        assert option in (ROOT / "mk/vllm.mk").read_text()


def test_vllm_leaves_the_first_gpu_to_the_factory():
    assert {words[0] for words in vllm_lines()} == {"CUDA_VISIBLE_DEVICES=1"}
    for service, wanted in (COMPOSE_GPU["services"]["factory"], "0"), (COMPOSE["teacher"], "1"):
        assert re.fullmatch(rf"\${{\w+:-{wanted}}}", *found(service, "device_ids")[0]["device_ids"])


def test_pi3x_is_left_out_until_asked_for_and_its_absence_names_the_variable(monkeypatch):
    from wildnav_data.reconstruct.pose_models import load_model

    monkeypatch.setitem(sys.modules, "pi3.models.pi3x", None)
    with pytest.raises(UsageError, match=r"\bPI3\b"):
        load_model("pi3x", Settings().reconstruct.learned, "cpu")
    assert 'ARG PI3=""' in FACTORY
    assert COMPOSE_GPU["services"]["factory"]["build"]["args"]["PI3"].startswith("${PI3:?")


def test_the_factorys_image_has_what_loger_needs():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (installed,) = re.findall(r"/source\[(.*?)\]", FACTORY)
    assert any(package.startswith("einops") for extra in installed.split(",") for package in extras[extra])
    assert re.search(r"apt-get install .* gcc g\+\+", FACTORY)


def test_the_factory_waits_for_the_teacher():
    assert "8000/health" in COMPOSE["teacher"].get("healthcheck", {}).get("test", [""])[-1]
    assert COMPOSE_GPU["services"]["factory"]["depends_on"]["teacher"] == {"condition": "service_healthy"}


def test_the_teachers_weights_outlive_its_pod():
    claims = {one["metadata"]["name"] for one in of_kind("PersistentVolumeClaim")}
    volumes = found(OBJECTS, "persistentVolumeClaim")
    lasting = {volume["name"] for volume in volumes if volume["persistentVolumeClaim"]["claimName"] in claims}
    assert [one["mountPath"] for one in CONTAINERS["vllm"]["volumeMounts"] if one["name"] in lasting] == [
        "/root/.cache"
    ]


def test_slurm_is_asked_for_the_memory_that_each_rank_loads_its_weights_into():
    asked = dict(re.findall(r"#SBATCH --([\w-]+)=(\d+)", (ROOT / "infra/slurm/wildnav-model.sbatch").read_text()))
    assert int(asked.get("mem", 0)) >= 10 * int(asked["gpus-per-node"])


@pytest.mark.slow
def test_rays_options_and_prefects_settings_exist():
    from prefect.settings import Settings as PrefectSettings
    from prefect.settings.legacy import _get_valid_setting_names
    from ray.scripts.scripts import start

    for _, *words in COMPOSE["factory"]["command"], CONTAINERS["flows"]["command"]:
        start.make_context("start", words[: words.index("--")])
    named = set(re.findall(r"\bPREFECT_\w+", FACTORY + str(COMPOSE) + str(OBJECTS))) - {"PREFECT_LOGIN"}
    assert named <= _get_valid_setting_names(PrefectSettings)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="shellcheck is not on PATH")
def test_the_scripts_pass_shellcheck():
    scripts = [*ROOT.glob("docker/*.sh"), *ROOT.glob("infra/*.sh"), *ROOT.glob("infra/slurm/*")]
    subprocess.run(["shellcheck", *scripts], check=True)
