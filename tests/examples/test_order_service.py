"""The example as its users reach it: over HTTP, in real server processes."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection

from support import ROOT


@contextmanager
def service(database):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "--factory", "app:create_app", "--fd", str(listener.fileno())]
        environment = os.environ | {"ORDERS_DB": str(database), "FCALL_MODEL": ""}
        folder, port = ROOT / "examples/order_service", listener.getsockname()[1]
        server = subprocess.Popen(command, cwd=folder, env=environment, pass_fds=[listener.fileno()])

    def post(token, path, **body):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        connection.request("POST", path, json.dumps(body), headers)
        with connection.getresponse() as response:
            answer = json.load(response) if response.status == 200 else response.status
        connection.close()
        return answer

    try:
        yield post
    finally:
        server.kill()
        server.wait()


def refunded(post, token):
    return [order["refunded"] for order in json.loads(post(token, "/ask", prompt="My orders?")["answer"])]


def test_a_refund_is_approved_after_a_restart_and_runs_once(tmp_path):
    with service(tmp_path / "db") as post:
        paused = post("demo-1", "/ask", prompt="Refund 500 cents of order 1")
        assert paused["pending"][0]["arguments"] == {"order_id": 1, "cents": 500}
        assert refunded(post, "demo-1") == [0]

    path, yes = f"/runs/{paused['run']}", {paused["pending"][0]["key"]: True}
    with service(tmp_path / "db") as one, service(tmp_path / "db") as other, ThreadPoolExecutor(8) as pool:
        assert [one("demo-2", path, answers=yes), other("nobody", path, answers=yes)] == [404, 401]
        answers = list(pool.map(lambda post: post("demo-1", path, answers=yes), [one, other] * 4))
        assert [answer for answer in answers if answer != 404] == [{"answer": "Refunded 500 cents of order 1."}]
        assert one("demo-1", path, answers=yes) == 404
        assert refunded(one, "demo-1") == [500]


def test_each_user_reaches_only_their_own_tools_and_orders(tmp_path):
    def decide(paused, answer):
        return post("demo-2", f"/runs/{paused['run']}", answers={paused["pending"][0]["key"]: answer})["answer"]

    with service(tmp_path / "db") as post:
        assert "unknown_tool" in post("demo-3", "/ask", prompt="Refund 100 cents of order 3")["answer"]
        assert "You have no order 1" in decide(post("demo-2", "/ask", prompt="Refund 100 cents of order 1"), True)
        paused = post("demo-2", "/ask", prompt="Refund 100 cents of order 2")
        still_paused = post("demo-2", f"/runs/{paused['run']}", answers={"another key": True})
        assert "changed my mind" in decide(still_paused, "I changed my mind")
        assert [refunded(post, f"demo-{n}") for n in (1, 2, 3)] == [[0]] * 3
