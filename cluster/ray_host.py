"""Hosts objects in Ray actors, on the user's cluster if there is one and on a private Ray if not."""

import asyncio
import logging
import os
import pickle
import re
import socket
import textwrap
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from cluster.hosts import Handle, LostError, Needs, Node, cluster_is_attached
from cluster.private_ray import private_ray

_CLOSE_WITHIN_S = 1.0
_CONNECT_WITHIN_S = 5.0
_GRPC_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_IS_A_DASHBOARD = "that is a dashboard's address, for `ray job submit`; a run attaches to the head's port, often 6379"


def _actor_class() -> Any:
    import ray

    class EvaluatorActor:
        """Defined here so that it travels by value: on a node without the package it can still say so.

        Ray's dashboard shows an actor's name, environment and errors, but not its methods' arguments. Secrets travel
        only in those.
        """

        def __init__(self, factory: bytes) -> None:
            from cluster.private_ray import restore_home

            restore_home()
            self.hosted = pickle.loads(factory)()

        async def call(self, method: str, *args: Any) -> Any:
            return await getattr(self.hosted, method)(*args)

    return ray.remote(EvaluatorActor)


class _ActorHandle:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    async def call(self, method: str, *args: Any) -> Any:
        from ray.exceptions import RayError, RayTaskError

        try:
            return await self._actor.call.remote(method, *args)
        except RayTaskError as error:
            raise error.cause from error
        except RayError as error:
            raise LostError(_gist(error)) from error

    async def end(self) -> None:
        import ray

        try:
            with suppress(LostError, TimeoutError):
                await asyncio.wait_for(self.call("close"), _CLOSE_WITHIN_S)
        finally:
            ray.kill(self._actor)


class RayHost:
    in_process = False

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "evaluator-ray")
        self._session = ExitStack()
        self._actors: Any = None

    async def start(self, hidden_variables: Iterable[str]) -> None:
        """A private Ray's processes do not inherit `hidden_variables`. Raise LostError if Ray cannot be had."""
        try:
            await asyncio.wrap_future(self._thread.submit(self._connect, hidden_variables))
        except Exception as error:
            raise LostError(_gist(error)) from error

    def nodes(self) -> list[Node]:
        import ray

        alive = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda node: node["NodeID"])
        return [
            Node(node["NodeID"], node["NodeManagerAddress"], *(node["Resources"].get(r, 0) for r in ("CPU", "GPU")))
            for node in alive
        ]

    def spawn(self, factory: Callable[[], Any], needs: Needs) -> Handle:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        # Given soft affinity, Ray places an actor that reserves nothing at random.
        place = NodeAffinitySchedulingStrategy(needs.node, soft=False) if needs.node else "SPREAD"
        options = self._actors.options(
            num_cpus=needs.cpus, num_gpus=needs.gpus, scheduling_strategy=place, enable_task_events=False
        )
        return _ActorHandle(options.remote(pickle.dumps(factory)))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._session.close))
        self._thread.shutdown()

    def _connect(self, hidden_variables: Iterable[str]) -> None:
        if cluster_is_attached():
            import ray

            if not ray.is_initialized():
                _check_address(os.environ["RAY_ADDRESS"])
                ray.init(address=os.environ["RAY_ADDRESS"], log_to_driver=False, logging_level=logging.ERROR)
                self._session.callback(ray.shutdown)
        else:
            self._session.enter_context(private_ray(hidden_variables))
        self._actors = _actor_class()


def _check_address(address: str) -> None:
    """Left alone, Ray retries a wrong address for many minutes."""
    if address == "auto":
        return
    if address.startswith(("http://", "https://")):
        raise LostError(_IS_A_DASHBOARD)
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port or (10001 if parts.scheme == "ray" else None)
    except ValueError:
        host = port = None
    if not host or not port:
        raise LostError(f"'{address}' is not HOST:PORT or auto")
    try:
        link = socket.create_connection((host, port), _CONNECT_WITHIN_S)
    except OSError as error:
        raise LostError(f"nothing answers at {host}:{port}: {error.strerror or error}") from error
    with link, suppress(OSError):  # a head behind TLS just hangs up
        link.sendall(_GRPC_GREETING)
        if link.recv(5) == b"HTTP/":
            raise LostError(_IS_A_DASHBOARD)


def node_address() -> str:
    """Inside an actor, the address at which other nodes reach this one."""
    import ray

    return str(ray.util.get_node_ip_address())


def _gist(error: Exception) -> str:
    """Ray's messages run to many lines, and quote the traceback of whatever failed."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [type(error).__name__]
    return textwrap.shorten(next((line for line in reversed(lines) if re.match(r"\w+Error: ", line)), lines[0]), 300)
