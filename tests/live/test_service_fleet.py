# SPDX-License-Identifier: GPL-2.0
"""The service works with the programs that operators use: Prometheus, pprof and systemd."""
import json
import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from support import engines, harness, manual
from support.service import Service, new_name, start_server, wait_for

pytestmark = pytest.mark.extended
RULES = harness.ROOT / "src/package/alerts.yml"


class Prometheus:
    """It has the manual's settings and our rules, with every wait cut down to seconds."""

    def __init__(self, services):
        settings = manual.blocks(manual.DOCUMENTATION / "watch.md", "yaml")[0]
        addresses = json.dumps([service.address for service in services])
        settings = re.sub(r"targets: .*", f"targets: {addresses}", settings)
        settings = re.sub(r"/\S+/alerts.yml", "alerts.yml", settings)
        discovery = [{"url": f"http://{service.address}/targets", "refresh_interval": "1s"}
                     for service in services]
        Path("prometheus.yml").write_text(
            "global: {scrape_interval: 1s, evaluation_interval: 1s}\n"
            f"{settings}  - {{job_name: profiles, http_sd_configs: {json.dumps(discovery)}}}\n")
        Path("alerts.yml").write_text(re.sub(r"for: \w+", "for: 3s", RULES.read_text()))
        with open("prometheus.log", "w") as log:
            harness.spawn("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                          "--web.listen-address=127.0.0.1:0", stderr=log)
        self.address = wait_for(
            lambda: re.search(r'"Listening on" address=(\S+)', Path("prometheus.log").read_text()),
            "Prometheus")[1]

    def ask(self, path):
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"http://{self.address}/api/v1/{path}") as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            assert error.code == 503, "only while it starts"
            return {"alerts": []}

    def firing(self):
        return [alert for alert in self.ask("alerts")["alerts"] if alert["state"] == "firing"]


@pytest.mark.skipif(not engines.HAS_INJECT, reason="only x86-64 has injection")
def test_a_leak_fires_the_alert_and_a_full_cache_beside_it_does_not():
    harness.need_root()
    leaking, caching = new_name(), new_name()
    start_server(leaking, "leak", "cache")
    start_server(caching, "cache")
    services = [Service("--name", name, pace=("-i", "500")) for name in (leaking, caching)]
    prometheus = Prometheus(services)

    [alert] = wait_for(prometheus.firing, "an alert")
    assert alert["labels"].items() >= {"alertname": "PerfProfLeak", "target": leaking,
                                       "owner": "lose_request"}.items()
    assert f"{leaking} on {services[0].address}" in alert["annotations"]["summary"]
    live = f'sum(perf_prof_live_bytes{{target="{caching}"}})'
    [cache] = prometheus.ask(f"query?query={live}")["result"]
    assert float(cache["value"][1]) > 5e6
    for service in services:
        subprocess.run(["promtool", "check", "metrics"], input=service.get("/metrics"), check=True)

    def profiles():
        found = prometheus.ask("targets")["activeTargets"]
        urls = {entry["labels"]["target"]: entry["scrapeUrl"] for entry in found
                if entry["scrapePool"] == "profiles"}
        return len(urls) == 2 and urls

    url = wait_for(profiles, "the discovery")[leaking]
    assert url == f"http://{services[0].address}/debug/pprof/heap?target={leaking}"
    raw = subprocess.check_output(["env", f"PPROF_TMPDIR={Path.cwd()}", "go", "tool", "pprof",
                                   "-raw", url], text=True)
    assert re.search(r"^alloc_objects/count alloc_space/bytes inuse_objects/count "
                     r"inuse_space/bytes\S*$", raw, re.M)
    assert "lose_request" in raw and "service-server.c" in raw


def test_each_rule_fires_when_it_should_and_only_then():
    subprocess.run(["promtool", "check", "rules", "--lint-fatal", RULES], check=True)
    series = {
        'owner_growth_bytes_per_second{target="leak"}': "1000x200",
        'owner_growth_bytes_per_second{target="warm-up"}': "9999x20 0x180",
        'untraced_growth_bytes{target="mapping"}': "0+10000000x200",
        'target_memory_limit_bytes{target="full"}': "100x200",
        'target_memory_used_bytes{target="full"}': "95x200",
        'target_memory_limit_bytes{target="roomy"}': "100x200",
        'target_memory_used_bytes{target="roomy"}': "80x200",
        'target_oom_kills_total{target="killed"}': "0x50 1x150",
        'target_snapshot_failures_total{target="no-disk"}': "0x50 1x150",
        'target_state{target="stuck",state="traced"}': "1x200",
        'target_update_timestamp_seconds{target="stuck"}': "60x200",
        'target_state{target="fresh",state="traced"}': "1x200",
        'target_update_timestamp_seconds{target="fresh"}': "0+60x200",
        'target_state{target="gone",state="traced"}': "0x200",
        'target_state{target="gone",state="ended"}': "1x200",
        'target_update_timestamp_seconds{target="gone"}': "60x200",
        'target_state{target="static",state="declined"}': "1x200",
        'incomplete{target="sandbox"}': "1x200",
        'incomplete{target="one-loss"}': "0x50 1x10 0x140",
        'kernel_memory_bytes{target="driver",part="drivers"}': "0+200000x3400",
        'kernel_memory_bytes{target="dentries",part="slab_reclaimable"}': "0+200000x3400",
        'kernel_memory_bytes{target="step",part="vmalloc"}': "0x2000 900000000x1400",
    }
    series = {f"perf_prof_{name}": values for name, values in series.items()}
    series['up{job="perf-prof",target="down"}'] = "0x200"
    firing = {"1h": {"Leak": "leak", "UntracedGrowth": "mapping", "NearLimit": "full",
                     "OomKilled": "killed", "SnapshotsFail": "no-disk", "Stale": "stuck",
                     "NotTraced": "static", "Incomplete": "sandbox", "Down": "down"},
              "56h": {"KernelGrowth": "driver"}}
    checks = [{"expr": 'count by (alertname, target) (ALERTS{alertstate="firing"})',
               "eval_time": at,
               "exp_samples": [{"labels": f'{{alertname="PerfProf{alert}",target="{target}"}}',
                                "value": 1} for alert, target in alerts.items()]}
              for at, alerts in firing.items()]
    Path("cases.yml").write_text(json.dumps({
        "rule_files": [str(RULES)], "evaluation_interval": "5m",
        "tests": [{"interval": "1m", "promql_expr_test": checks,
                   "input_series": [{"series": name, "values": values}
                                    for name, values in series.items()]}]}))
    subprocess.run(["promtool", "test", "rules", "cases.yml"], check=True)


def test_systemd_accepts_the_unit():
    verdict = subprocess.run(["systemd-analyze", "verify",
                              harness.ROOT / "src/package/perf-prof-watch.service"],
                             capture_output=True, text=True)
    assert verdict.returncode == 0 and "perf-prof" not in verdict.stdout + verdict.stderr
