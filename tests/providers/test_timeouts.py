"""`timeout_s` covers a call from its start to the last byte of its reply."""

import asyncio
import socket
import threading
from contextlib import contextmanager, suppress

import pytest

from evaluator.providers.transport.deadlines import Deadlines
from evaluator.records.call import Fault

JSON = b"Content-Type: application/json\r\nContent-Length: 999\r\n\r\n"
EVENTS = b"Content-Type: text/event-stream\r\n\r\n"


@contextmanager
def stalling_after(start):
    done = threading.Event()

    def serve():
        with listener.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(start)
            done.wait(10)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        done.set()


@pytest.mark.parametrize(
    ("start", "fault"),
    [
        (b"HTTP/1.1 200 OK\r\n", Fault.TIMEOUT),
        (b"HTTP/1.1 200 OK\r\n" + JSON + b'{"choices"', Fault.TIMEOUT),
        (b"HTTP/1.1 200 OK\r\n" + EVENTS + b'data: {"choices": [{"delta": {"content": "4"}}]}\n\n', Fault.TIMEOUT),
        (b"HTTP/1.1 401 No\r\n" + JSON, Fault.BAD_KEY),
    ],
)
def test_a_reply_that_stalls_is_given_up_in_time(wire, start, fault):
    with stalling_after(start) as url:
        assert wire.speak("openai", timeout_s=0.3).ask(url=url).fault is fault


def test_a_stream_that_stalls_after_its_finish_reason_keeps_its_answer(wire):
    event = b'data: {"choices": [{"delta": {"content": "4"}, "finish_reason": "stop"}]}\n\n'
    with stalling_after(b"HTTP/1.1 200 OK\r\n" + EVENTS + event) as url:
        assert wire.speak("openai", timeout_s=0.3).ask(url=url).text == "4"


def test_each_call_gets_its_whole_time_whatever_the_others_do():
    deadlines = Deadlines(0.05)

    async def call(begins_after_s, answered):
        await asyncio.sleep(begins_after_s)
        try:
            with deadlines as due:
                if not answered:
                    await asyncio.Event().wait()
        except TimeoutError:
            assert asyncio.get_running_loop().time() >= due and not asyncio.current_task().cancelling()
            return "late"
        await asyncio.sleep(0.1)
        return "answered"

    async def calls():
        return await asyncio.gather(call(0, True), call(0.02, False), call(0.04, False), call(0.15, False))

    assert [asyncio.run(calls()) for _ in range(2)] == [["answered", "late", "late", "late"]] * 2


def test_a_task_that_has_swallowed_a_cancellation_still_times_out():
    async def stubborn():
        asyncio.current_task().cancel()
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        with Deadlines(0.01):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(stubborn())


def test_a_halt_is_not_taken_for_a_timeout():
    async def halted():
        with Deadlines(5):
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(halted())
