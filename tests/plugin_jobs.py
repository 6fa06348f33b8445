"""A job whose metrics come from a plugin."""

from tests.harness import job_for

PLUGIN = """
import threading, time
from evaluator.metrics import define_metric

UNPICKLABLE = threading.Lock()


@define_metric
def longer_than(size: int):
    def measure(case):
        with UNPICKLABLE:
            return len(case.actual_output) > size, "by length"
    return measure


@define_metric
def troubled(on: str, hang: bool = False):
    return lambda case: 1 if case.id != on else time.sleep(600) if hang else 1 / 0


@define_metric(requires=["retrieval_context"])
def grounded():
    return lambda case: 1


@define_metric(kind="judge")
def judged():
    async def judge(case, ask):
        return float((await ask([{"role": "user", "content": f"Rate {case.id}: {case.actual_output}"}])).text)
    return judge
"""
PRICE = {"input": 1, "output": 1}


def plugin_job(server, folder, count, metrics, **keys):
    (folder / "mine.py").write_text(PLUGIN)
    job = job_for(server, folder, count, plugins=[str(folder / "mine.py")], **keys)
    job["suites"][0]["metrics"] = metrics
    return job


def judged_job(server, folder, count, **keys):
    judge = {"endpoint": "e", "model": "judge", "price": PRICE}
    return plugin_job(server, folder, count, ["judged"], models=[{"name": "m", "price": PRICE}], judge=judge, **keys)
