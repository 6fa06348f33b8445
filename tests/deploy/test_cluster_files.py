"""No container engine or cloud is at hand, so these check what can be read off the files."""

import json
import shlex
from importlib.metadata import distribution
from pathlib import Path

import jsonschema
import typer
from ruamel.yaml import YAML

from evaluator.cli import app
from evaluator.job.source import read_job

ROOT = Path(__file__).resolve().parents[2]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()
OBJECTS = {each["kind"]: each for each in YAML(typ="safe").load_all(ROOT / "deploy/rayjob.yaml")}
CLUSTER = OBJECTS["RayJob"]["spec"]["rayClusterSpec"]
HEAD = CLUSTER["headGroupSpec"]["template"]


def test_the_cluster_file_fits_rays_own_schema():
    schema = json.loads(distribution("ray").locate_file("ray/autoscaler/ray-schema.json").read_text())
    config = YAML(typ="safe").load(ROOT / "deploy/ray-cluster.yaml")
    jsonschema.validate(config, schema)
    kinds = config["available_node_types"]
    assert config["head_node_type"] in kinds
    assert sum(kind.get("min_workers", 0) for kind in kinds.values()) <= config["max_workers"]


def test_the_rayjob_runs_a_valid_job_into_a_bucket_and_exposes_its_metrics(tmp_path):
    program, command, *arguments = shlex.split(OBJECTS["RayJob"]["spec"]["entrypoint"])
    flags = typer.main.get_command(app).commands[command].make_context(program, arguments).params
    (container,), (volume,) = HEAD["spec"]["containers"], HEAD["spec"]["volumes"]
    job, (mount,) = Path(flags["job"]), container["volumeMounts"]
    assert (mount["name"], mount["mountPath"]) == (volume["name"], str(job.parent))
    assert volume["configMap"]["name"] == OBJECTS["ConfigMap"]["metadata"]["name"]
    (tmp_path / job.name).write_text(OBJECTS["ConfigMap"]["data"][job.name])
    read_job(tmp_path / job.name)

    service = OBJECTS["Service"]["spec"]
    assert flags["out"].startswith("s3://") and flags["metrics_host"] == "0.0.0.0"
    assert {"name": service["ports"][0]["targetPort"], "containerPort": flags["metrics_port"]} in container["ports"]
    assert service["selector"].items() <= HEAD["metadata"]["labels"].items()


def test_only_the_drivers_pod_is_given_the_keys():
    assert "secretRef" in HEAD["spec"]["containers"][0]["envFrom"][0]
    assert "secret" not in json.dumps(CLUSTER["workerGroupSpecs"]).lower()
    assert "runtimeEnvYAML" not in OBJECTS["RayJob"]["spec"]


def test_the_image_has_the_user_and_the_ray_that_the_rayjob_names():
    user = HEAD["spec"]["securityContext"]["runAsUser"]
    assert user != 0 and f"\nUSER {user}\n" in DOCKERFILE
    assert f"RAY_VERSION={CLUSTER['rayVersion']}\n" in DOCKERFILE


def test_whatever_the_image_copies_is_in_its_build_context():
    copied = {name for line in DOCKERFILE.splitlines() if line.startswith("COPY") for name in line.split()[1:-1]}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
