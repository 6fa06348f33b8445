"""A standby's sample begins only once it has a slot, or once its permit has gone back."""

import asyncio

from evaluator.engine.worker.messages import Permit
from evaluator.engine.worker.outbox import Outbox
from evaluator.engine.worker.permits import Permits
from evaluator.records.tables import ZERO

URL = "http://127.0.0.1:1"


class Slots:
    def __init__(self):
        self.outbox, self.started, self.without_a_permit, self.tasks = Outbox(), [], 0, []
        self.permits = Permits(self.outbox, 1)

    def deal(self, running, standbys):
        for number in range(1, running + 1):
            self.begin(Permit(number, URL, None, ZERO))
        for number in range(running + 1, running + standbys + 1):
            self.permits.stand_by(0, Permit(number, None, None, ZERO), self.begin)

    def begin(self, permit):
        self.without_a_permit += permit is None
        if permit:
            self.tasks.append(asyncio.create_task(self.call(permit)))

    async def call(self, permit):
        if await self.permits.start(0, permit) == URL:
            self.started.append(permit.id)
        else:
            self.permits.give_back(permit)


async def dealt(running, standbys):
    (slots := Slots()).deal(running, standbys)
    await turns()
    return slots


async def turns():
    for _ in range(20):
        await asyncio.sleep(0)


def test_each_call_that_ends_lets_one_standby_start():
    async def check():
        slots = await dealt(100, 150)
        assert slots.started == list(range(1, 101))
        assert [slots.permits.release(0, URL, healthy=True) for _ in range(100)] == list(range(101, 201))
        await turns()
        assert (slots.started, slots.outbox.news.returned) == (list(range(1, 201)), [])
        assert not slots.outbox.worker_is_behind

    asyncio.run(check())


def test_a_recall_also_stops_those_that_have_a_slot_and_have_not_begun():
    async def check():
        slots = await dealt(100, 150)
        for _ in range(100):
            slots.permits.release(0, URL, healthy=True)
        slots.permits.recall(0)
        await turns()
        assert (len(slots.started), slots.without_a_permit) == (100, 50)
        assert sorted(slots.outbox.news.returned) == list(range(101, 251))

    asyncio.run(check())


def test_standbys_go_back_when_no_call_is_left_to_follow():
    async def check():
        assert (await dealt(0, 2)).outbox.news.returned == [1, 2]
        slots = await dealt(1, 2)
        assert slots.permits.release(0, URL, healthy=False) is None
        assert (slots.outbox.news.returned, slots.without_a_permit) == ([2, 3], 2)

    asyncio.run(check())
