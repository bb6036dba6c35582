# SPDX-License-Identifier: GPL-2.0
"""The service's HTTP process has no rights, keeps names as text, and outlasts bad clients."""
import html
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import engines, harness
from support.service import Service, new_name, parse_metrics, start_server, wait_for


def connect(service, text=b""):
    client = socket.create_connection(("127.0.0.1", service.port), harness.TIMEOUT)
    client.sendall(text)
    return client


def answer_of(client):
    with client:
        try:
            return client.recv(100)
        except ConnectionResetError:
            return b""


def test_it_has_given_up_root_and_is_replaced_when_it_dies():
    harness.need_root()
    name = new_name()
    service = Service("--name", name)
    [server] = service.helpers("watch-http")
    status = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{server}/status").read_text()))
    assert status["Uid"].split() == status["Gid"].split() == ["65534"] * 4
    assert status["Groups"].strip() == "" and int(status["CapPrm"], 16) == 0
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert not Path(f"/proc/{server}/root/etc").exists()
    assert not any(path.is_dir() for path in Path(f"/proc/{server}/fd").iterdir())
    assert "microhttpd" not in Path(f"/proc/{service.process.pid}/maps").read_text()
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: "is being replaced" in service.stderr, "the supervisor to notice")
    wait_for(lambda: service.metric("choice_matched", choice=f"--name {name}") == 0, "the choice")


def test_it_only_reads_and_refuses_huge_and_many_requests():
    service = Service("--name", new_name())
    for method in "POST", "PUT", "DELETE":
        assert service.request("/metrics", method).status == 405
    assert service.request("/metrics", "HEAD").status == 200
    for path in "/../../etc/passwd", "/state", "/report?target=../x", "/<b>":
        response = service.request(path)
        assert response.status == 404 and path[1:].encode() not in response.body
    assert b" 405 " in answer_of(connect(service, b"POST / HTTP/1.1\r\nHost: a\r\n"
                                                  b"Content-Length: 9999999999\r\n\r\n"))
    for huge in b"GET /" + b"a" * 40000, b"GET / HTTP/1.1\r\nHost: " + b"a" * 40000:
        answer = answer_of(connect(service, huge + b"\r\n\r\n"))
        assert re.fullmatch(rb"|HTTP/1.. 4.*", answer, re.S)
    assert any(service.request("/targets").status == 429 for _ in range(20000))
    assert service.request("/metrics").status == 200


@pytest.mark.extended
def test_slow_clients_are_cut_off_and_shut_nobody_out():
    service = Service("--name", new_name())
    idle = [connect(service, b"GET /met" * (i % 2)) for i in range(600)]
    assert service.request("/metrics").status == 200
    dripping = connect(service, b"GET / HTTP/1.1\r\nHost: ")

    def is_cut_off():
        try:
            dripping.sendall(b"a")
        except OSError:
            return True

    wait_for(is_cut_off, "the end of a request that never stops coming")
    assert {answer_of(client) for client in idle} == {b""}


@pytest.mark.extended
@pytest.mark.skipif(not engines.HAS_INJECT, reason="only x86-64 has injection")
def test_a_stopped_http_process_holds_no_tracer_up():
    harness.need_root()
    name = new_name()
    start_server(name, "leak")
    service = Service("--name", name, "--snapshot-every", "100ms").await_state(name, "traced")
    [server] = service.helpers("watch-http")
    os.kill(server, signal.SIGSTOP)
    before = len(service.snapshots(name))
    wait_for(lambda: len(service.snapshots(name)) >= min(before + 10, 32), "more snapshots")
    os.kill(server, signal.SIGCONT)
    assert service.await_leak(name).metric("lost_allocations_total") == 0


@pytest.mark.extended
@pytest.mark.skipif(not engines.HAS_INJECT, reason="only x86-64 has injection")
def test_a_name_stays_text_in_a_label_a_page_a_path_and_a_header():
    harness.need_root()
    mark = new_name()
    printable = {f'<i>"{mark}', f"..{mark}\\&", f"{mark} %+#"}
    for name in *printable, f"\r\n{mark}\udcff", f"\r\r{mark}\udcff":
        start_server(name)
    service = Service("--name", f"*{mark}*").await_metric("target_traced", 5)
    metrics = service.get("/metrics")
    subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
    names = {labels["target"] for _, labels, _ in parse_metrics(metrics.decode())
             if "target" in labels}
    assert len(names) == 5 and names > printable

    discovered = json.loads(service.request("/targets", headers={"Host": 'a"b'}).body)
    assert {entry["labels"]["__param_target"] for entry in discovered} == names
    assert {entry["targets"][0] for entry in discovered} == {service.address}
    assert b'["shop:80"]' in service.request("/targets", headers={"Host": "shop:80"}).body
    for name in names:
        assert service.get("/debug/pprof/heap", target=name)[:2] == b"\x1f\x8b"
        assert b'<i>"' not in service.get("/report", target=name)

    index = service.get("/").decode()
    assert {html.unescape(name) for name in re.findall(r"<h2>([^<]*)</h2>", index)} == names
    assert "<i>" not in index
    for link in re.findall(r'href="\.?/?([^"]*)"', index):
        response = service.request(f"/{html.unescape(link)}")
        assert response.status == 200 and mark not in str(response.headers)
    service.stop()
    assert len({path.parent for path in Path("state").glob("[!.]*/perf-prof-*.json")}) == 5
