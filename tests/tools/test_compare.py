"""ferry compare, on results written here."""

import json

import pytest


def row(name, time, spread=1.0, **fields):
    name += "/iterations:1/manual_time"
    timing = {"real_time": time, "time_unit": "us", "spread_pct": spread}
    return {"name": name, "run_name": name, "run_type": "iteration", **timing, **fields}


def wrong(name, message="wrong result: 3 values"):
    return row(name, 0, error_occurred=True, error_message=message)


def skipped(name):
    return row(name, 0, label="skipped: no CUDA device")


def results(*rows, **context):
    return {"context": {"ferry_format": "1", **context}, "benchmarks": list(rows)}


@pytest.fixture
def files(tmp_path):
    def write(old, new):
        paths = tmp_path / "old.json", tmp_path / "new.json"
        for path, content in zip(paths, (old, new), strict=True):
            text = json.dumps(content) if isinstance(content, dict) else content
            path.write_bytes(text.encode() if isinstance(text, str) else text)
        return paths

    return write


@pytest.fixture
def compare(ferry, files):
    def run(old, new, *options):
        result = ferry("compare", *files(old, new), "--json", *options)
        report = json.loads(result.stdout)
        assert (result.returncode, result.stderr) == (0 if report["ok"] else 1, "")
        return report

    return run


def verdicts(report):
    return [(change["name"], change["verdict"]) for change in report["changes"]]


@pytest.mark.parametrize(
    ("old", "new", "verdict", "ok"),
    [
        (row("a", 100), row("a", 104), None, True),
        (row("a", 100), row("a", 106), "slower", False),
        (row("a", 106), row("a", 100), "faster", True),
        (row("a", 100, 6), row("a", 109, 8), None, True),
        (row("a", 100, 6), row("a", 111, 8), "slower", False),
        (row("a", 100), row("a", 0.1, time_unit="ms"), None, True),
        (row("a", 100), row("a", 200, float("nan")), "slower", False),
        (row("a", 100), wrong("a"), "wrong", False),
        (wrong("a"), wrong("a"), "still wrong", True),
        (wrong("a"), row("a", 100), "mended", True),
        (skipped("a"), wrong("a"), "wrong", False),
        (row("a", 100, cases=8), row("a", 200, cases=8), "slower", False),
        (row("a", 100, cases=8), row("a", 200, cases=7), None, True),
        (row("a", 0), row("a", 200), None, True),
    ],
)
def test_verdicts(compare, old, new, verdict, ok):
    report = compare(results(old, row("b", 5)), results(new, row("b", 5)))
    assert (verdicts(report), report["ok"]) == ([("a", verdict)] if verdict else [], ok)


def test_threshold(compare):
    old, new = results(row("a", 100)), results(row("a", 103))
    assert compare(old, new)["ok"]
    (change,) = compare(old, new, "--threshold", 2)["changes"]
    assert (change["old_us"], change["new_us"], change["noise_pct"]) == (100, 103, 2)
    assert change["change_pct"] == pytest.approx(3)


def test_repetitions_are_taken_together(compare):
    def repeated(*times):
        mean = row("a", 1e6, run_type="aggregate", aggregate_name="mean")
        return results(*(row("a", time) for time in times), mean)

    assert compare(repeated(100, 101, 99), repeated(100, 120, 110))["ok"]
    (change,) = compare(repeated(100, 101, 99), repeated(121, 120, 122))["changes"]
    assert (change["old_us"], change["new_us"]) == (100, 121)
    median = results(row("a", 150, run_type="aggregate", aggregate_name="median"))
    assert verdicts(compare(repeated(100, 100), median)) == [("a", "slower")]
    one_wrong = results(row("a", 100), wrong("a"))
    assert verdicts(compare(repeated(100, 100), one_wrong)) == [("a", "wrong")]


def test_the_table_has_only_the_changes_worst_first(ferry, files):
    same = [row(f"same/{i}", 10) for i in range(50)]
    old = [row("fast", 20), row("slow", 10), row("slower", 10), row("bad", 1), row("gone", 1)]
    new = [row("fast", 10), row("slow", 12), row("slower", 30), wrong("bad"), skipped("gone")]
    paths = files(results(*same, *old, gpu="H100"), results(*same, *new, row("x", 1), gpu="H200"))
    result = ferry("compare", *paths)
    assert result.returncode == 1
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "The hardware differs: gpu was 'H100' and is 'H200'",
        "",
        "Row Old New Change Noise",
        "wrong bad wrong result: 3 values",
        "slower slower 10.0 us 30.0 us +200.0% 5.0%",
        "slower slow 10.0 us 12.0 us +20.0% 5.0%",
        "faster fast 20.0 us 10.0 us -50.0% 5.0%",
        "",
        "1 row is missing or skipped now: gone",
        "1 row is new: x",
        "54 compared: 1 wrong, 2 slower, 1 faster, 50 within noise",
    ]


def test_differences_alone_do_not_fail(compare):
    old = results(row("a", 1), row("b", 1), num_cpus=2.0, cublas="13.0", date="then")
    report = compare(old, results(row("a", 1), row("c", 1), num_cpus=16, date="now"))
    assert report["ok"]
    assert report["hardware"] == {"num_cpus": {"old": "2", "new": "16"}}
    assert report["software"] == {"cublas": {"old": "13.0", "new": "none"}}
    assert (report["missing"], report["added"]) == (["b"], ["c"])


def test_names_stay_text(ferry, files, compare):
    name = 'NaN "\\ {} Infinity\x1b[2J\n'
    old, new = results(row(name, 1)), results(row(name, 2))
    assert verdicts(compare(old, new)) == [(name, "slower")]
    assert 'NaN "\\ {} Infinity\\x1b[2J\\n' in ferry("compare", *files(old, new)).stdout


def test_a_byte_order_mark(compare):
    old = results(row("a", 1))
    assert compare(old, json.dumps(old).encode("utf-8-sig"))["compared"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is not JSON"),
        ("{}".encode("utf-16"), "is not JSON"),
        ('{"benchmarks": [', "is not JSON"),
        ("name,iterations,real_time\n", "is not JSON"),
        pytest.param("[" * 100_000 + "]" * 100_000, "nests more than 16 deep", id="deep"),
        ({"benchmarks": {}}, "benchmarks is an object; it must be a list"),
        (results(), "has no rows"),
        (results(7), "benchmarks[0] is 7; it must be an object"),
        (results({"real_time": 1}), "has no name"),
        (results(row("a", 1), row("b", "1")), 'benchmarks[1].real_time is "1"; it must be'),
        (results(row("a", -1)), "real_time is -1"),
        (results(row("a", float("inf"))), "has no real_time"),
        (results(row("a", 1, time_unit="min")), 'time_unit is "min"; it must be "ns" or'),
        (results(row("a", 1), ferry_format="2"), "has format '2'"),
        (results(row("other", 1)), "no measured row in common"),
        (results(skipped("a")), "no measured row in common"),
    ],
)
def test_bad_files(ferry, files, content, cause):
    old, new = files(results(row("a", 1)), content)
    message = ferry.error("compare", old, new)
    assert cause in message
    assert str(new) in message


def test_bad_usage(ferry, files, tmp_path):
    old, new = files(results(row("a", 1)), results(row("a", 1)))
    assert "two files" in ferry.error("compare", old)
    assert "cannot read" in ferry.error("compare", old, tmp_path / "absent")
    assert "cannot read" in ferry.error("compare", old, tmp_path)
    assert "--threshold" in ferry.error("compare", old, new, "--threshold", "nan")
