"""ferry tune, and the tables that it writes, as the runtime and the other subcommands read them."""

import fcntl
import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest

SHAPE = ("--backend", "host", "-n", 48, "-k", 128)
QUICK = (*SHAPE, "--seconds", 0.05)
RUN = ("run", "ag-gemm", *SHAPE, "--repeats", 0)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "table.json"


def entries(table):
    return json.loads(table.read_text())["entries"]


def write(table, tuning, **changes):
    entry = {"architecture": "host", "ranks": 2, "peers": "shared", "operation": "ag-gemm"}
    entry |= {"dtype": "bf16", "b_layout": "nk", "m": 64, "n": 48, "k": 128, "tuning": tuning}
    content = {"format": "ferry-tuning-table", "version": 1, "entries": [entry | changes]}
    table.write_text(json.dumps(content))
    return table


def launched(ferry, arguments, variables=({}, {})):
    """Runs two ranks as torchrun would."""
    job = {"WORLD_SIZE": "2", "MASTER_PORT": str(os.getpid())}

    def start(rank):
        return ferry(*arguments, env={**job, "RANK": str(rank), **variables[rank]})

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(start, range(2)))


@pytest.mark.parametrize("operation", ["ag-gemm", "gemm-ar", "gemm-a2a", "a2a-gemm"])
def test_a_whole_search_gives_an_entry_that_a_run_takes(ferry, backend, table, operation):
    # N is wide enough that each peer's share of C can be cut into chunks of several sizes.
    shape = (operation, "--backend", backend, "-m", 160, "-n", 768, "-k", 192, "--table", table)
    seconds = 120 if backend == "host" else 5
    (found,) = ferry.json("tune", *shape, "--seconds", seconds)["entries"]
    assert found["candidates"] >= (6 if backend == "host" else 1)
    assert found["measured"]["tuned_us"] <= found["measured"]["default_us"]
    assert [entry["tuning"] for entry in entries(table)] == [found["tuning"]]
    report = ferry.json("run", *shape, "--repeats", 1)
    assert (report["ok"], report["origin"]) == (True, "exact")
    assert report["mover"] == found["tuning"].get("mover", report["mover"])


@pytest.mark.parametrize("shape", ["--shard k", "--b-layout kn"])
def test_passive_peers_have_entries_of_their_own(ferry, table, shape):
    options = (*shape.split(), "--ranks", 3, "-m", 50, "--table", table)
    (found,) = ferry.json("tune", "--passive", *SHAPE, *options, "--seconds", 0.3)["entries"]
    assert (found["peers"], found["ranks"]) == ("passive", 3)
    assert "no entry for host with 3 ranks and shared peers" in ferry.ok(*RUN, *options)


def test_passive_peers_serve_the_half_of_ulysses_that_moves_a(ferry, table):
    options = ("--passive", *SHAPE, "--ranks", 3, "-m", 50, "--table", table, "--seconds", 0.3)
    (found,) = ferry.json("tune", "a2a-gemm", *options)["entries"]
    assert (found["operation"], found["peers"]) == ("a2a-gemm", "passive")
    assert "needs peers that compute" in ferry.error("tune", "gemm-a2a", *options)


def test_an_interrupted_tune_resumes(ferry, table):
    before = entries(write(table, {"group_m": 3}, architecture="gfx942"))
    command = ("tune", *QUICK, "-m", "8,16,24", "--table", table)
    with subprocess.Popen([ferry.path, *map(str, command)], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"[1/3] ag-gemm, M=8")
        process.kill()
    saved = entries(table)
    assert saved[0] == before[0]
    assert saved[1]["m"] == 8
    found = ferry.json(*command)["entries"]
    assert [entry["resumed"] for entry in found] == [i < len(saved) - 1 for i in range(3)]
    assert entries(table)[: len(saved)] == saved
    assert [entry["m"] for entry in entries(table)] == [64, 8, 16, 24]


def test_again_replaces_an_entry(ferry, table):
    write(table, {"group_m": 77})
    command = ("tune", *SHAPE, "-m", 64)
    env = {"FERRY_TUNING_TABLE": str(table)}
    assert "in the table already: group_m 77" in ferry.ok(*command, env=env)
    ferry.ok(*command, "--again", env=env)
    assert [entry["tuning"].get("group_m") != 77 for entry in entries(table)] == [True]


def test_a_search_that_runs_out_of_time_says_so_and_replaces_only_its_like(ferry, table):
    before = entries(write(table, {"group_m": 77}))
    command = ("tune", *SHAPE, "--seconds", 1e-9, "-m", "64,8", "--table", table)
    for _ in range(2):
        found = ferry.json(*command, "--again")["entries"]
        assert [entry["discarded"] for entry in found] == [True, False]
        cut_short, kept = entries(table)
        assert (cut_short["measured"], [kept]) == (found[1]["measured"], before)
        assert cut_short["measured"]["complete"] is False
    assert "the table keeps the entry that it had" in ferry.ok(*command, "--again")
    assert ferry.ok(*command).count("--again repeats the search") == 1


def test_tunes_at_once_keep_each_others_entries(ferry, table):
    lock = table.with_name(table.name + ".lock")
    with ThreadPoolExecutor(2) as pool, lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        jobs = [pool.submit(ferry.ok, "tune", *QUICK, "-m", m, "--table", table) for m in (8, 16)]
        assert not wait(jobs, timeout=1).done
        write(table, {})
        lock.unlink()
    assert all(job.result() for job in jobs)
    assert [entry["m"] for entry in entries(table)] == [8, 16, 64]
    assert os.listdir(table.parent) == [table.name]


def test_cases_come_from_a_file(ferry, table, tmp_path):
    cases = [
        {"name": "up\x1b[0m", "ranks": 2, "m": 8, "n": 16, "k": 32},
        {"operation": "gemm-rs", "dtype": "f16", "k": 64},
        {"operation": "ag-gemm-k", "m": 6},
        {"ranks": 8, "m": 8},
    ]
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"about": "", "cases": cases}), encoding="utf-8-sig")
    text = ferry.ok("tune", *QUICK, "--cases", path, "--ranks", 2, "-m", "4,5", "--table", table)
    assert "\x1b" not in text
    assert "another number of ranks: 1" in text
    found = [(e["operation"], e["dtype"], e["m"], e["n"], e["k"]) for e in entries(table)]
    assert found == [("ag-gemm", "bf16", 8, 16, 32), ("ag-gemm-k", "bf16", 6, 48, 128)] + [
        ("gemm-rs", "f16", m, 48, 64) for m in (4, 5)
    ]


def test_under_a_launcher_only_rank_0_needs_the_table(ferry, table):
    write(table, {})
    names = [{"FERRY_TUNING_TABLE": name} for name in (str(table), "/nonexistent/table")]
    first, second = launched(ferry, ("tune", *QUICK, "-m", "8,64,16", "--json"), names)
    assert (first.returncode, second.returncode, second.stdout) == (0, 0, "")
    resumed = [entry["resumed"] for entry in json.loads(first.stdout)["entries"]]
    assert resumed == [False, True, False]
    assert [entry["m"] for entry in entries(table)] == [8, 16, 64]


def test_a_terminal_gets_a_progress_bar(ferry, table):
    ours, theirs = pty.openpty()
    command = map(str, (ferry.path, "tune", *QUICK, "-m", "8,16", "--table", table))
    subprocess.run(list(command), stdout=subprocess.DEVNULL, stderr=theirs, timeout=120, check=True)
    os.close(theirs)
    drawn = b""
    with suppress(OSError):  # which is how a terminal ends
        while more := os.read(ours, 4096):
            drawn += more
    os.close(ours)
    assert b"\r[##########..........]  50% ag-gemm, M=16" in drawn


def test_a_wrong_candidate_fails_the_tune(ferry, table, broken_library):
    env = {**broken_library, "FERRY_BROKEN_LOAD": "1"}
    message = ferry.error("tune", *SHAPE, "-m", 8, "--table", table, env=env, status=1)
    assert "wrong result on rank 1" in message
    assert "mover load" in message
    assert not table.exists()
    result = ferry("tune", *SHAPE, "-m", 8, "--table", table, "--json", env=env)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["entries"]) == (1, False, [])
    assert "mover load" in report["message"]


@pytest.mark.parametrize("command", [("tune", *QUICK), RUN, ("plan", "ag-gemm")])
def test_a_damaged_table_is_reported_and_left_alone(ferry, table, command):
    damaged = write(table, {}).read_bytes()[:-9]
    table.write_bytes(damaged)
    assert f"tuning table '{table}': it is not JSON" in ferry.error(*command, "--table", table)
    assert table.read_bytes() == damaged


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("tune all-reduce", "only the fused GEMMs"),
        ("tune gemm-rs --passive", "needs peers that compute"),
        ("tune -n 3", "at most one row or column"),
        ("tune gemm-rs -k 3", "at most one row or column"),
        ("tune ag-gemm-k --shard m", "cannot go with ag-gemm-k, which splits A along K"),
        ("tune -m 8,,16", "-m is ''"),
        ("tune -m 8,0", "M (-m) is 0"),
        ("tune -m 8,1000000000 -k 1000000000", "too large"),
        ("tune --seconds 0", "--seconds is 0"),
        ("tune --table /nonexistent/table", "cannot write"),
        ("tune --table /dev/null", "not a regular file"),
        ("tune --cases /nonexistent", "No such file"),
        ("run ag-gemm --table /nonexistent", "No such file"),
        ("run ag-gemm --backend host --ranks 4 -m 4 -n 4 -k 4 --queues 3", "the world has 2"),
        ("run ag-gemm --queues 1 --issuer kernel", "queues with issuer kernel"),
    ],
)
def test_bad_usage(ferry, tmp_path, arguments, cause):
    assert cause in ferry.error(*arguments.split(), cwd=tmp_path)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        ([], "is empty"),
        ([{"m": 8, "n": 8}], "cases[0].k is missing"),
        ([{"m": 8, "n": 8, "k": 8, "rank": 4}], "cases[0].rank is unknown"),
        ([{"m": 8, "n": 8, "k": 8, "dtype": "fp8"}], "cases[0]: --dtype 'fp8'"),
        ([{"m": 8, "n": 8, "k": 8, "ranks": 4}], "is for 2 ranks"),
    ],
)
def test_bad_cases(ferry, tmp_path, cases, cause):
    (tmp_path / "cases.json").write_text(json.dumps({"cases": cases}))
    assert cause in ferry.error("tune", "--cases", "cases.json", "--ranks", 2, cwd=tmp_path)


@pytest.mark.parametrize(
    ("options", "origin", "mover"),
    [
        ("-m 64", "exact", "load"),
        ("-m 100", "nearest", "load"),
        ("-m 200", "model", "engine"),
        ("-m 64 --group-m 2", "caller", "engine"),
    ],
)
def test_a_run_says_why_it_chose(ferry, table, options, origin, mover):
    env = {"FERRY_TUNING_TABLE": str(write(table, {"mover": "load"})), "FERRY_LOG": "info"}
    result = ferry(*RUN, *options.split(), "--json", env=env)
    report = json.loads(result.stdout)
    assert (report["ok"], report["origin"], report["mover"]) == (True, origin, mover)
    assert f"chosen by {report['reason']}\n" in result.stderr


def test_a_world_makes_what_its_table_needs(ferry, table):
    write(table, {"gemm": "vendor", "queues": 3, "chunk_bytes": 4096}, ranks=4)
    report = ferry.json(*RUN, "--ranks", 4, "-m", 64, "--table", table, "--set", "hostile=5")
    assert (report["ok"], report["origin"], report["gemm"]) == (True, "exact", "vendor")


def test_a_missing_tile_falls_back_with_a_warning(ferry, table):
    write(table, {"tile_m": 7, "tile_n": 9})
    result = ferry(*RUN, "-m", 64, "--table", table, "--set", "log=warning")
    assert result.returncode == 0
    for text in (result.stdout, result.stderr):
        assert "cannot be used: there is no kernel with a 7x9 tile" in text


@pytest.mark.parametrize("gemm", ["ferry", "vendor"])
def test_plan_reads_the_table(ferry, table, gemm):
    write(table, {"mover": "cu", "gemm": gemm}, architecture="gfx942", ranks=8, peers="separate")
    command = ("plan", "ag-gemm", "--machine", "mi300x", "-m", 64, *SHAPE[2:], "--table", table)
    report = ferry.json(*command, "--dtype", "bf16")
    assert (report["origin"], report["mover"]) == ("exact", "cu")
    assert report["reason"] in ferry.ok(*command)


@pytest.mark.parametrize(
    ("second", "cause"),
    [("", "ranks disagree on the tuning table"), ("/nonexistent", "cannot read the tuning table")],
)
def test_ranks_with_different_tables_all_get_an_error(ferry, table, second, cause):
    names = [{"FERRY_TUNING_TABLE": name} for name in (str(write(table, {"mover": "cu"})), second)]
    for result in launched(ferry, (*RUN, "-m", 64), names):
        assert result.returncode != 0
        assert cause in result.stderr


def test_a_run_does_not_overwrite_its_table(ferry, table):
    assert "would replace" in ferry.error(*RUN, "--table", write(table, {}), "--out", table)
