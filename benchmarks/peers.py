"""Times no-op steps on LangGraph and DBOS, in the peers' own environment. Prints seconds per step.

Usage: peers.py PEER sequence|fan COUNT FOLDER. Each keeps the defaults of SQLite, and so syncs at every commit.
"""

import asyncio
import operator
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Annotated, Any, TypedDict

REPEATS = 3


class Counted(TypedDict):
    done: Annotated[int, operator.add]


def langgraph(shape: str, folder: str) -> Callable[[int], object]:
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task

    saver = SqliteSaver(sqlite3.connect(f"{folder}/langgraph.sqlite", check_same_thread=False))

    @task
    def step(number: int) -> bool:
        return False

    @entrypoint(checkpointer=saver)
    def flow(count: int) -> int:
        if shape == "sequence":
            return len([step(number).result() for number in range(count)])
        return len([future.result() for future in [step(number) for number in range(count)]])

    return lambda count: flow.invoke(count, {"configurable": {"thread_id": str(time.time_ns())}}, durability="sync")


def langgraph_graph(shape: str, folder: str) -> Callable[[int], object]:
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    saver = SqliteSaver(sqlite3.connect(f"{folder}/graph.sqlite", check_same_thread=False))

    def run(count: int) -> object:
        graph = StateGraph(Counted)
        graph.add_node("step", lambda _: {"done": 1})
        if shape == "sequence":
            graph.add_edge(START, "step")
            graph.add_conditional_edges("step", lambda state: "step" if state["done"] < count else END)
        else:
            graph.add_conditional_edges(START, lambda _: [Send("step", {"done": 0}) for _ in range(count)])
        config = {"configurable": {"thread_id": str(time.time_ns())}, "recursion_limit": count + 10}
        return graph.compile(checkpointer=saver).invoke({"done": 0}, config, durability="sync")

    return run


def dbos(shape: str, folder: str) -> Callable[[int], object]:
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{folder}/dbos.sqlite", "log_level": "ERROR"})

    @DBOS.step()
    def step(number: int) -> bool:
        return False

    @DBOS.workflow()
    def in_sequence(count: int) -> int:
        return len([step(number) for number in range(count)])

    @DBOS.step()
    async def async_step(number: int) -> bool:
        return False

    @DBOS.workflow()
    async def fanned(count: int) -> int:
        return len(await asyncio.gather(*map(async_step, range(count))))

    DBOS.launch()
    loop = asyncio.new_event_loop()
    return in_sequence if shape == "sequence" else lambda count: loop.run_until_complete(fanned(count))


def main(peer: str, shape: str, count: str, folder: str) -> None:
    makers: dict[str, Any] = {"langgraph-tasks": langgraph, "langgraph-graph": langgraph_graph, "dbos": dbos}
    run, times = makers[peer](shape, folder), []
    run(10)
    for _ in range(REPEATS):
        began = time.perf_counter()
        run(int(count))
        times.append(time.perf_counter() - began)
    print(statistics.median(times) / int(count), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # DBOS leaves threads running.
