import shlex
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from evaluator.cli import app

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def command_in(name):
    if name.endswith(".yaml"):
        job = YAML(typ="safe").load(DEPLOY / name)["spec"]["jobTemplate"]["spec"]
        return job["template"]["spec"]["containers"][0]["command"][1:]
    (line,) = (line for line in (DEPLOY / name).read_text().splitlines() if "bin/evaluator " in line)
    return shlex.split(line.partition("bin/evaluator ")[2])


@pytest.mark.parametrize("name", ["drift.cron", "evaluator-drift.service", "drift-cronjob.yaml"])
def test_each_schedule_runs_a_valid_capture_that_leaves_its_gauges(name):
    group, command, *arguments = command_in(name)
    flags = typer.main.get_command(app).commands[group].commands[command].make_context("evaluator", arguments).params
    assert flags["series"]
    assert flags["metrics_file"] or flags["metrics_push"]
