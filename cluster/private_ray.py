"""A local Ray that belongs to one run: loopback only, silent to the outside, and gone when the run ends."""

import logging
import os
import secrets
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

SILENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # a head sends one report even when they are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this binds to loopback and seeks no outside address
}
REAL_HOME = "EVALUATOR_REAL_HOME"
_SIDE_PROCESSES = ("start_monitor", "start_log_monitor", "start_api_server")
_OBJECT_STORE_BYTES = 256 * 2**20
_LONGEST_TEMP = 20  # Ray's socket paths must fit in about 100 bytes


@contextmanager
def private_ray(hidden_variables: Iterable[str]) -> Iterator[None]:
    """Ray's processes die with the thread that enters this, so it must be one that lasts."""
    home = tempfile.mkdtemp(prefix="evaluator-", dir="/tmp" if len(tempfile.gettempdir()) > _LONGEST_TEMP else None)
    janitor = [sys.executable, "-P", str(Path(__file__).with_name("janitor.py")), str(os.getpid()), home]
    with subprocess.Popen(janitor, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        # Without this file in its home, a head asks cloud metadata addresses which cloud it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, ".ray").mkdir(0o700)
        Path(home, ".ray", "auth_token").touch(0o600)
        Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))
        settings = {**dict.fromkeys(hidden_variables), **SILENT, "HOME": home, REAL_HOME: str(Path.home())}
        # Python looks for packages installed with --user under HOME.
        settings["PYTHONUSERBASE"] = site.getuserbase()
        settings["RAY_worker_niceness"] = "0"  # at Ray's usual 15, any busy neighbour makes paced calls late
        with _environment(settings):
            import ray
            from ray._private import ray_constants
            from ray._raylet import AuthenticationTokenLoader

            # Both are remembered from earlier uses of Ray in this process.
            ray_constants.ENABLE_RAY_CLUSTER = False
            AuthenticationTokenLoader.instance().reset_cache()
            try:
                with _without_side_processes():
                    ray.init(
                        address="local",
                        include_dashboard=False,
                        log_to_driver=False,
                        logging_level=logging.ERROR,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        _temp_dir=home,
                    )
            except BaseException:
                ray.shutdown()
                raise
        try:
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()
            usual = sys.platform == "linux"
            ray_constants.ENABLE_RAY_CLUSTER = ray_constants.env_bool(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, usual)


@contextmanager
def _without_side_processes() -> Iterator[None]:
    """The autoscaler, the log relay and the dashboard's head do nothing for us, yet `ray.init` cannot omit them."""
    from ray._private.node import Node

    skipped = {name: vars(Node)[name] for name in _SIDE_PROCESSES if name in vars(Node)}
    try:
        for name in skipped:
            setattr(Node, name, lambda *_, **__: None)
        yield
    finally:
        for name, method in skipped.items():
            setattr(Node, name, method)


def restore_home() -> None:
    """Actors inherit the private HOME, but the user's caches and credentials lie in the real one."""
    if home := os.environ.pop(REAL_HOME, None):
        os.environ["HOME"] = home


@contextmanager
def _environment(settings: Mapping[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    _apply(settings)
    try:
        yield
    finally:
        _apply(before)


def _apply(settings: Mapping[str, str | None]) -> None:
    for name, value in settings.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
