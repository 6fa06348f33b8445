"""The least that an evaluator could do: ask, read the last number, and store nothing. Prints the score."""

import asyncio
import json
import sys
from pathlib import Path

import aiohttp
import uvloop

from benchmarks.speed.work import MODEL, PROMPT


async def score(url, cases, in_flight):
    verdicts = []

    async def ask(http):
        for line in cases:
            case = json.loads(line)
            messages = [{"role": "user", "content": PROMPT.format(input=case["question"])}]
            body = {"model": MODEL, "messages": messages, "max_tokens": 512}
            async with http.post(f"{url}/chat/completions", json=body) as response:
                text = json.loads(await response.read())["choices"][0]["message"]["content"]
            verdicts.append(text.rpartition("#### ")[2] == case["answer"])

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await asyncio.gather(*(ask(http) for _ in range(in_flight)))
    return sum(verdicts) / len(verdicts)


if __name__ == "__main__":
    with Path(sys.argv[2]).open() as lines:
        print(uvloop.run(score(sys.argv[1], lines, int(sys.argv[3]))))
