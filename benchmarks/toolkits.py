"""Time the toolkits through the registry, sync and async: python benchmarks/toolkits.py

With langchain-community installed, it times that project's file tools on the same files.
"""

import asyncio
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fcall import FunctionRegistry
from fcall.toolkits import Files, Python, calculate

LINE = "value = compute(first, second)  # an ordinary line\n"


def best(run, clock):
    """Milliseconds for one call: the best of five batches."""
    start = time.perf_counter()
    run(2)
    count = max(1, min(500, int(0.1 / (time.perf_counter() - start))))
    times = []
    for _ in range(5):
        start = clock()
        run(count)
        times.append((clock() - start) / count * 1000)
    return min(times)


def timed(call, clock=time.process_time):
    return best(lambda count: [call() for _ in range(count)], clock)


def atimed(call, clock=time.process_time):
    async def run(count):
        for _ in range(count):
            await call()

    return best(lambda count: asyncio.run(run(count)), clock)


def add(a: int, b: int) -> int:
    return a + b


def main(root):
    for folder in range(50):
        (root / "tree" / str(folder)).mkdir(parents=True)
        for file in range(40):
            (root / "tree" / str(folder) / f"{file}.py").write_text(LINE * 200)
    (root / "small.py").write_text(LINE * 40)
    (root / "large.py").write_text(LINE * 400_000 + "PORT = 1\n")
    registry = FunctionRegistry([calculate, add])
    registry.include(Files(root, write=True, approval=False))
    registry.include(Python(registry))

    cases = {
        "calculate": ("calculate", {"expression": "round(2500 * 1.045**12, 2)"}),
        "read 2 kB": ("read_file", {"path": "small.py"}),
        "read 20 MB, first page": ("read_file", {"path": "large.py"}),
        "read 20 MB, last page": ("read_file", {"path": "large.py", "offset": 399_900}),
        "list 2,000 files by glob": ("list_files", {"path": "tree", "glob": "7.py"}),
        "search 2,000 files, 20 MB": ("search_files", {"path": "tree", "query": "port ="}),
        "the same, regex": ("search_files", {"path": "tree", "query": r"port\s*=", "regex": True}),
        "write 2 kB": ("write_file", {"path": "small.py", "content": LINE * 40}),
        "edit 20 MB": ("edit_file", {"path": "large.py", "old": "PORT = 1", "new": "PORT = 1"}),
        "run_python": ("run_python", {"code": "1 + 1"}),
        "run_python, 100 calls": ("run_python", {"code": "sum([add(n, 1) for n in range(100)])"}),
    }
    print(f"{'ms of CPU (run_python: elapsed)':32}{'call':>9}{'acall':>9}")
    for label, call in cases.items():
        registry.call(*call).unwrap()
        # The sandbox works in another process, whose CPU time this one does not see.
        clock = time.perf_counter if call[0] == "run_python" else time.process_time
        sync, not_sync = timed(partial(registry.call, *call), clock), atimed(partial(registry.acall, *call), clock)
        print(f"{label:32}{sync:9.3f}{not_sync:9.3f}")

    if find_spec("langchain_community"):
        from langchain_community.tools import FileSearchTool, ReadFileTool, WriteFileTool

        print("LangChain")
        for label, kind, arguments in [
            ("read 2 kB", ReadFileTool, {"file_path": "small.py"}),
            ("read 20 MB, whole", ReadFileTool, {"file_path": "large.py"}),
            ("list 2,000 files by glob", FileSearchTool, {"dir_path": "tree", "pattern": "7.py"}),
            ("write 2 kB, in place", WriteFileTool, {"file_path": "small.py", "text": LINE * 40}),
        ]:
            peer = kind(root_dir=str(root))
            sync, not_sync = timed(partial(peer.invoke, arguments)), atimed(partial(peer.ainvoke, arguments))
            print(f"{label:32}{sync:9.3f}{not_sync:9.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
