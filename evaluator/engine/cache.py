"""The store of models' and judges' replies that outlasts a run. It is the driver's, as workers share no disk."""

import hashlib
import logging
import sqlite3
from pathlib import Path
from typing import Any

import msgspec

from evaluator.engine.models import ModelPlan
from evaluator.engine.plan import Plan
from evaluator.engine.resume import model_identity, server_defaults
from evaluator.errors import InputError
from evaluator.records.call import Reply

log = logging.getLogger("evaluator")

_canonical = msgspec.json.Encoder(order="sorted").encode


class ReplyStore:
    def __init__(self, path: Path) -> None:
        self._unsaved: list[tuple[bytes, bytes]] = []
        self._broken = False
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=2)
            self._database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT NOT NULL)"
            )
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"{path}: cannot open the reply cache ({error}); delete it, or set cache: false"
            ) from error

    def get(self, key: bytes) -> Reply | None:
        found = self._database.execute("SELECT reply FROM replies WHERE key = ?", [key]).fetchone()
        return msgspec.json.decode(found[0], type=Reply) if found else None

    def put(self, key: bytes, reply: Reply) -> None:
        if not self._broken:
            self._unsaved.append((key, msgspec.json.encode(reply)))

    def save(self) -> None:
        """The run's own folder has every answer, so a cache that cannot be written is no reason to stop."""
        try:
            if self._unsaved:
                with self._database:
                    self._database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", self._unsaved)
        except sqlite3.Error as error:
            log.warning("the reply cache cannot be written (%s), so later runs will ask again", error)
            self._broken = True
        self._unsaved.clear()

    def close(self) -> None:
        self.save()
        self._database.close()


class ReplyCache(ReplyStore):
    """Knows the keys of a plan's requests."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._plan = plan
        self._prefixes = [[_prefix(model, params) for params in model.params] for model in plan.callees]
        super().__init__(path)

    def covers(self, model: ModelPlan) -> bool:
        return is_cached(self._plan, model)

    def judge_key(self, request_digest: bytes) -> bytes:
        return hashlib.sha256(self._prefixes[-1][0] + request_digest).digest()

    def key(self, model: int, suite: int, position: int, repeat: int) -> bytes:
        planned = self._plan.suites[suite]
        messages = planned.suite.messages(planned.case(position, repeat))
        return hashlib.sha256(self._prefixes[model][suite] + _canonical([messages, repeat])).digest()


def is_cached(plan: Plan, model: ModelPlan) -> bool:
    return plan.job.judge.cache if plan.job.judge and model is plan.judge else plan.job.cache


def _prefix(model: ModelPlan, params: dict[str, Any]) -> bytes:
    """Across runs one name may stand for different models, so the address counts here, as do the headers."""
    endpoint = model.endpoint
    shaping = [model_identity(model), params, server_defaults(model, params), endpoint.settings.headers]
    return _canonical([*shaping, sorted(endpoint.urls)])
