"""`ferry plan`: the plan, the verdict and the estimate."""

import pytest

SHAPE = ("-m", 8192, "-n", 57344, "-k", 8192)
MI300X = ("plan", "ag-gemm", "--machine", "mi300x", *SHAPE)


def copies(plan):
    return [
        step
        for part in plan["plans"]
        for queue in part["queues"]
        for step in queue["steps"]
        if step["do"] == "copy"
    ]


@pytest.mark.parametrize("way", [(), ("--direction", "pull"), ("--route", "ring")])
@pytest.mark.parametrize(("ranks", "m"), [(1, 5), (3, 1000), (8, 7), (64, 4097)])
def test_each_rank_receives_the_rows_that_it_lacks(ferry, way, ranks, m):
    plan = ferry.json("plan", "ag-gemm", "--ranks", ranks, "-m", m, "-k", 77, *way)
    assert plan["ok"] is True
    assert sum(step["rows"] * step["columns"] for step in copies(plan)) == (ranks - 1) * m * 77


def test_an_mi300x_node_drives_seven_engines_at_once(ferry):
    plan = ferry.json(*MI300X)
    assert (plan["ranks"], plan["route"]) == (8, "direct")
    for part in plan["plans"]:
        assert sorted(queue["engine"] for queue in part["queues"]) == [2, 4, 6, 8, 10, 12, 14]
    estimate = plan["estimate"]
    one_shard_us = 1024 * 8192 * 2 / 48e3
    assert one_shard_us < estimate["transfer_us"] < 1.1 * one_shard_us
    assert estimate["gemm_us"] < estimate["overlapped_us"] < estimate["serial_us"]
    assert estimate["bound"] == "gemm"


def test_a_ring_is_bound_by_its_one_link(ferry):
    estimate = ferry.json(*MI300X, "--route", "ring")["estimate"]
    assert estimate["transfer_us"] > 7 * 1024 * 8192 * 2 / 48e3
    assert estimate["bound"] == "link"


def test_the_text_labels_the_estimate_and_gives_the_verdict(ferry):
    text = ferry.ok(*MI300X, "--route", "ring", "--rank", 3)
    assert "Rank 3, queue 0 on engine 10" in text
    assert "Estimate (a model, not a measurement)" in text
    assert "(kind: xgmi), taken as 48 GB/s" in text
    assert text.endswith("Checker: ok, for every rank\n")


def test_measured_rates_replace_the_published_ones(ferry):
    rates = ("--link-gbps", 10, "--chunk-us", 100, "--tflops", 304, "--tile", "256x256")
    shape = ("--ranks", 2, "-m", 4096, "-n", 2 * 19 * 256, "-k", 8192)
    tuning = ("--chunk-bytes", 16 << 20, "--k-slices", 1)
    plan = ferry.json("plan", "ag-gemm", "--machine", "mi300x", *shape, *rates, *tuning)
    assert plan["estimate"]["transfer_us"] == pytest.approx(2 * 100 + (32 << 20) / 10e3)
    assert plan["estimate"]["gemm_us"] == pytest.approx(2 * 256 * 256 * 8192 / 1e6)  # one wave


def test_ranks_that_share_a_gpu_get_a_plan_but_no_estimate(ferry):
    plan = ferry.json(*MI300X, "--ranks", 16)
    assert (plan["ok"], plan["workers"], plan["estimate"]) == (True, 152, None)
    assert "ranks share a GPU" in ferry.ok(*MI300X, "--ranks", 16)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--rank", 2), "--rank is 2"),
        (("--tile", "3x5"), "no kernel with a 3x5 tile"),
        (("--link-gbps", "nan"), "--link-gbps"),
        (("--tflops", 0), "--tflops"),
        (("--route", "ring", "--direction", "pull"), "ring"),
        (("--passive", "--direction", "push"), "passive"),
        (("--xml", "absent.xml"), "absent.xml"),
        (("-m", 1 << 30, "-n", 1 << 30), "tiles"),
    ],
)
def test_bad_options_are_named(ferry, options, cause):
    assert cause in ferry.error("plan", "ag-gemm", "--ranks", 2, *options)
