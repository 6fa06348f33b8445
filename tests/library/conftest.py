import pytest

from evaluator import define_metric


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALUATOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rated():
    """A judge metric whose score is the mean of the judge's replies."""

    @define_metric(kind="judge", default_threshold=0.5)
    def rated(samples: int = 1):
        async def judge(case, ask):
            replies = [await ask([{"role": "user", "content": case.actual_output}], n) for n in range(samples)]
            return sum(float(reply.text) for reply in replies) / samples

        return judge

    return rated
