import pickle
import time
from datetime import date

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from integrations.things import MISFIT

import apivtab
from apivtab.integrations.dask import read_sql
from support.server import Answer

SECRET = "dummy-secret-4711"
BY_KIND = "SELECT *, kind, refdate FROM things WHERE kind = ?"


def test_nothing_is_sent_until_a_partition_is_computed(things, api):
    frame = read_sql(f"{BY_KIND} ORDER BY id; -- all", things, parameters=["a", "b", "c"])
    assert (frame.npartitions, api.requests) == (3, [])
    second = frame.partitions[1].compute()
    assert {seen.query["kind"] for seen in api.requests} == {"b"}
    assert second.dtypes.to_dict() == frame.dtypes.to_dict()
    assert second.loc[0, ["n", "ok", "day", "kind"]].tolist() == [2**53 + 1, True, pd.Timestamp("2020-01-07"), "b"]
    assert second["at"][1] == pd.Timestamp("2020-01-07 11:00:00.250")


@pytest.mark.parametrize(
    ("sql", "parameters", "kinds"),
    [
        (BY_KIND, np.array([1, 2]), ["1", "2"]),
        (BY_KIND, np.array(["2020-01-07T10:00"], "datetime64[ns]"), ["2020-01-07 10:00:00"]),
        (f"{BY_KIND} AND id > ?", np.array([[1, 0], [2, 0]]), ["1", "2"]),
        (f"{BY_KIND} AND id > ?", [("a", 0), ["b", 0]], ["a", "b"]),
        (BY_KIND.replace("?", ":k"), [{"k": "a"}], ["a"]),
    ],
)
def test_each_parameter_meets_each_reference_date(things, api, sql, parameters, kinds):
    days = [date(2020, 1, 1), "2020-01-02", pd.Timestamp("2020-01-03")]
    assert len(read_sql(sql, things, parameters=parameters, refdates=days).compute()) == 4 * 3 * len(kinds)
    asked = sorted((seen.query["kind"], seen.query["asof"]) for seen in api.requests if "after" not in seen.query)
    assert asked == [(kind, f"2020-01-0{day}") for kind in kinds for day in (1, 2, 3)]


def test_misfits_and_expressions_keep_their_values(things):
    assert read_sql("SELECT * FROM odd", things).compute().loc[1, list(MISFIT)].to_dict() == MISFIT
    counts = read_sql("SELECT count(*) AS a, count(*) AS b FROM things", things, dtypes={"b": "int64"}).compute()
    assert (counts.values.tolist(), counts.b.dtype) == ([[4, 4]], "int64")
    with pytest.raises(apivtab.DataError, match="the column ok"):
        read_sql("SELECT ok FROM odd", things, dtypes={"ok": "Int64"}).compute()


@pytest.mark.parametrize(
    ("sql", "arguments", "message"),
    [
        ("DROP TABLE things", {}, "one SELECT"),
        ("SELECT absent FROM things", {}, "no such column"),
        (BY_KIND, {"parameters": "abc"}, "a list"),
        (BY_KIND, {"parameters": []}, "at least one"),
        ("SELECT id FROM things", {"refdates": ["soon"]}, "not a date"),
        ("SELECT id FROM things", {"dtypes": {"idd": int}}, "columns are: id"),
    ],
)
def test_a_slip_is_named_at_once(things, sql, arguments, message):
    with pytest.raises(apivtab.ProgrammingError, match=message):
        read_sql(sql, things, **arguments)


def test_on_a_cluster_of_two_processes(things, api, monkeypatch, tmp_path):
    arrivals = []

    def answer(seen):
        arrivals.append(time.monotonic())
        if seen.headers["Authorization"] != f"Bearer {SECRET}" or seen.query["kind"] == "bad":
            return Answer({"message": f"refused {seen.headers['Authorization']}"}, 400)
        return {"rows": [{"id": 1}]}

    def frame(token, kinds, **options):
        made = read_sql(BY_KIND, things, {"AuthScheme": "Bearer", "Token": token, **options}, parameters=kinds)
        assert SECRET.encode() not in pickle.dumps(made) + pickle.dumps(dict(made.dask))
        return made

    api.route("/things", answer)
    made_too_early = frame(SECRET, ["a"])
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    workers = {"n_workers": 2, "threads_per_worker": 2, "local_directory": tmp_path, "env": {"ON_WORKERS": SECRET}}
    with LocalCluster(**local, **workers) as cluster, Client(cluster):
        kinds = list("abcdefgh")
        assert frame("${ON_WORKERS}", kinds).compute().kind.tolist() == kinds

        # One request for each partition, so the rate must hold from one partition to the next.
        arrivals.clear()
        monkeypatch.setenv("APIVTAB_SAMPLE_RATELIMIT", "10/s")
        assert len(frame(SECRET, range(12)).compute()) == len(arrivals) == 12
        assert arrivals[-1] - arrivals[0] > 0.75

        with pytest.raises(apivtab.ApiError, match=r"things.*400") as caught:
            frame(SECRET, ["a", "bad"]).compute()
        assert caught.value.status == 400 and SECRET not in str(caught.value)
        with pytest.raises(apivtab.OptionError, match="Open the cluster's Client before"):
            made_too_early.compute()
