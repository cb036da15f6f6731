import errno
import gzip
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from command_line import run_line, use_small_blocks
from numpy.testing import assert_allclose
from samples import further

import fastelm
from fastelm.datasets import load_keel, read_keel

COMMAND = [sys.executable, "-m", "fastelm"]
SMALL = "--nodes 20 --networks 2 --seed 0"
FEATURES = ["amount", "age", "city", "member"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    amount, city = rng.normal(size=400).round(4), rng.choice(["Köln", "Oslo", "Rome"], 400)
    is_fraud = amount + (city == "Oslo") + rng.normal(0, 0.4, 400) > 1.6
    return pa.table(
        {
            "id": [f"{row:04}" for row in range(400)],
            "amount": amount,
            "age": pa.array(rng.integers(18, 90, 400), mask=rng.random(400) < 0.1),
            "city": city,
            "member": rng.random(400) < 0.5,
            "label": np.where(is_fraud, "007", "ok"),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    X, y = table.select(FEATURES), table["label"].to_pylist()
    return fastelm.fit(X, y, n_hidden=20, n_networks=2, random_state=0)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, table, model):
    """Run a command line in a folder that holds pay.csv, pay.parquet and pay.model."""
    monkeypatch.chdir(tmp_path)
    pyarrow.csv.write_csv(table, "pay.csv")
    pq.write_table(table, "pay.parquet", row_group_size=150)
    model.save("pay.model")
    return lambda line: run_line(line, capsys)


def edit_csv(old, new, count=1):
    text = Path("pay.csv").read_text("utf-8")
    assert old in text
    Path("pay.csv").write_text(text.replace(old, new, count), "utf-8")


def write_arff(table, path="pay.arff"):
    rows = zip(*table.select(["amount", "city", "label"]).to_pydict().values(), strict=True)
    Path(path).write_text(
        "@relation pay\n@attribute amount real\n@attribute city {Rome, Oslo, Köln}\n"
        "@attribute label {ok, 007}\n@data\n" + "".join("{}, {}, {}\n".format(*r) for r in rows),
        "utf-8",
    )


@pytest.mark.parametrize("data", ["pay.csv", "pay.parquet"])
def test_fit_and_predict_agree_with_the_library(run, table, model, data):
    summary = run(f"fit {data} --id id -o new.model {SMALL} --json").json()
    assert (summary["rows"], summary["target"], summary["classes"]) == (400, "label", ["007", "ok"])
    assert summary["columns"]["city"] == "category"
    X = table.select(FEATURES)
    result = run(f"predict new.model {data} --id id")
    assert result.out.startswith("id,prediction,probability_007,probability_ok\n0000,")
    assert result.column("id") == table["id"].to_pylist()
    assert result.column("prediction") == model.predict(X).tolist()
    expected = model.predict_proba(X, prior="observed")[:, 0]
    assert_allclose(np.float64(result.column("probability_007")), expected, atol=1e-9)
    assert expected.mean() == pytest.approx(table["label"].to_pylist().count("007") / 400, abs=0.02)
    reweighted = run(f"predict new.model {data} --prior decision")
    assert reweighted.column("prediction") == result.column("prediction")
    expected = model.predict_proba(X, prior="decision")[:, 0]
    assert_allclose(np.float64(reweighted.column("probability_007")), expected, atol=1e-9)


def test_every_fit_flag_reaches_the_library(run, table):
    weights = np.arange(400) % 3 + 1
    pyarrow.csv.write_csv(table.append_column("w", [weights]), "pay.csv")
    result = run(
        "fit pay.csv -o new.model --weight w --ignore id,member --method stratified --nodes 9 "
        "--networks 3 --cv 4 --combine mean --alpha 0.1 --alpha 1 --class-weight 007=5 "
        "--seed 3 --jobs 1 --dtype float32"
    )
    assert result.code == 0, result.err
    X = table.select(FEATURES[:3])
    expected = fastelm.fit(
        X,
        table["label"].to_pylist(),
        sample_weight=weights,
        method="stratified",
        n_hidden=9,
        n_networks=3,
        cv=4,
        combine="mean",
        alpha=[0.1, 1],
        class_weight={"007": 5, "ok": 1},
        random_state=3,
        dtype="float32",
    )
    assert_allclose(fastelm.load("new.model").decision_function(X), expected.decision_function(X))


def test_groups_are_passed_compactly(run, table, monkeypatch):
    seen = {}
    real_fit = fastelm.fit
    monkeypatch.setattr(fastelm, "fit", lambda X, y, **kw: seen.update(kw) or real_fit(X, y, **kw))
    cards = [f"card {row % 37}" for row in range(400)]
    respelt = [card[5:] + ".0" * (row > 200) for row, card in enumerate(cards)]
    pyarrow.csv.write_csv(table.append_column("card", [respelt]), "pay.csv")
    summary = run(f"fit pay.csv -o new.model --id id --group card {SMALL} --json").json()
    assert list(summary["columns"]) == FEATURES
    assert seen["groups"].nbytes == 8 * 400
    assert len(set(seen["groups"])) == len(set(zip(seen["groups"], cards, strict=True))) == 37


@pytest.mark.parametrize("aim", ["recall", "precision", "false_positive_rate", "flag_rate"])
def test_an_operating_point_can_be_set_at_fit_or_predict(run, table, model, aim):
    flag = f"--{aim.replace('_', '-')} 0.6 --positive 007"
    expected = model.at_operating_point(**{aim: 0.6}).predict(table.select(FEATURES)).tolist()
    assert run(f"predict pay.model pay.csv {flag}").column("prediction") == expected
    run(f"fit pay.csv --id id -o new.model {SMALL} {flag}")
    assert run("predict new.model pay.csv").column("prediction") == expected


def test_predict_takes_column_kinds_and_spellings_from_the_model(run):
    X = pa.table({"code": ["007", "7", " NA", "x"] * 25, "size": np.arange(100.0) % 3})
    model = fastelm.fit(X, ["a", "b", "c", "b"] * 25, n_hidden=20, n_networks=2, random_state=0)
    model.save("codes.model")
    Path("new.csv").write_text("SIZE,other,Code\n1,?,007\n1,?,7\n1,?,NA\n")
    assert run("predict codes.model new.csv").column("prediction") == ["a", "b", "c"]
    Path("new.csv").write_text("size,code\nbig,7\n")
    result = run("predict codes.model new.csv")
    assert (result.code, result.out) == (3, "")
    assert "line 2: column 'size' should hold numbers" in result.err


def test_a_model_fitted_on_an_array_takes_columns_in_order(run, table):
    X = np.column_stack([table["amount"], table["member"]])
    model = fastelm.fit(X, X[:, 0] > 1, n_hidden=9, n_networks=1, random_state=0)
    model.save("array.model")
    for data in ("pay.csv", "pay.parquet"):
        result = run(f"predict array.model {data} --id id --ignore age,city,label")
        assert result.column("prediction") == list(map(str, model.predict(X)))
    explained = run("predict array.model pay.csv --ignore id,age,city,label --reasons 1 --top 9")
    assert explained.column("reason_1") == ["0"] * 9
    assert "takes 2 columns in order" in run("predict array.model pay.csv --ignore city,label").err


def test_text_that_a_spreadsheet_would_run_is_made_safe(run, table):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "+cmd", "-12", "007", "a,b", "a\rb"]
    pq.write_table(table.slice(0, 8).set_column(0, "=id", [ids]), "odd.parquet")
    safe = ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", *ids[4:]]
    assert run("predict pay.model odd.parquet --id =id").column("'=id") == safe
    run("predict pay.model odd.parquet --id =id -o out.parquet")
    assert pq.read_table("out.parquet")["=id"].to_pylist() == ids


def test_the_output_format_follows_its_name(run):
    expected = run("predict pay.model pay.csv").column("prediction")
    summary = run("predict pay.model pay.csv -o out.tsv.gz --json").json()
    assert summary["predicted"] == {label: expected.count(label) for label in ("007", "ok")}
    with pa.input_stream("out.tsv.gz") as file:
        assert file.read().startswith(b"prediction\tprobability_007\t")
    run("predict pay.model pay.parquet --id age -o out.parquet")
    written = pq.read_table("out.parquet")
    assert written["prediction"].to_pylist() == expected
    assert written["age"].type == pa.int64()


def test_a_file_without_rows_gets_a_header_and_no_predictions(run):
    Path("none.csv").write_text(",".join(FEATURES) + "\n")
    assert run("predict pay.model none.csv") == (
        0,
        "prediction,probability_007,probability_ok\n",
        "",
    )


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_a_late_error_leaves_the_earlier_output(run, monkeypatch, output):
    use_small_blocks(monkeypatch, 1000)
    run(f"predict pay.model pay.csv --top 3 -o {output}")
    edit_csv('"0399",', '"0399",x')
    before = Path(output).read_bytes(), set(os.listdir())
    result = run(f"predict pay.model pay.csv -o {output}")
    assert (result.code, "line 401" in result.err) == (3, True)
    assert (Path(output).read_bytes(), set(os.listdir())) == before


def test_no_output_replaces_a_file_of_another_kind(run, model):
    Path("notes").write_text("Keep these")
    Path("emails.csv").write_text("word,length,prediction\n3,4,spam\n")
    Path("reviewed.csv").write_text("prediction,probability_a,probability_b,outcome\na,1,0,b\n")
    Path("joined.csv").write_text("size,city,prediction,probability_a,probability_b\n1,x,a,1,0\n")
    Path("site.html").write_text("<!doctype html><title>Home</title>")
    Path("data.csv.gz").write_bytes(gzip.compress(Path("pay.csv").read_bytes()))
    Path("copy.parquet").write_bytes(Path("pay.parquet").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    tables = ["notes", "emails.csv", "reviewed.csv", "joined.csv", "data.csv.gz"]
    tables += ["copy.parquet", "pay.csv"]
    for command, outputs in [
        ("fit pay.parquet", tables),
        ("predict pay.model pay.parquet", tables),
        ("evaluate pay.parquet", [*tables, "pay.model"]),
        ("recalibrate pay.model pay.csv", ["notes", "data.csv.gz"]),
        ("update pay.model pay.csv", ["notes"]),
        ("export pay.model", ["notes"]),
        ("report pay.model pay.csv", ["notes", "site.html"]),
    ]:
        for output in outputs:
            assert f"{output}: it exists and is not" in run(f"{command} -o {output}").error(4)
    for write, output in (model.save, "pay.csv"), (model.to_onnx, "pay.csv"):
        with pytest.raises(FileExistsError, match=output):
            write(Path(output))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        f"fit pay.csv --id id {SMALL} -o out",
        f"evaluate pay.csv --id id {SMALL} -o out.parquet",
        f"evaluate pay.csv --id id --task regression --target amount {SMALL} -o out.tsv.gz",
        "predict pay.model pay.csv --id id,age --reasons 2 --top 5 -o out.csv",
        "predict amount.model pay.csv --id ID,label -o out.txt",
        "export pay.model -o out.onnx",
    ],
)
def test_a_job_may_replace_an_empty_file_and_its_own_output(run, table, line):
    options = dict(n_hidden=5, n_networks=1, random_state=0)
    fastelm.fit_regressor(table.select(["age"]), table["amount"], **options).save("amount.model")
    (output := Path(line.split()[-1])).touch()
    assert [run(line).code, run(line).code] == [0, 0]
    assert output.stat().st_size > 100


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_names_the_file(run, monkeypatch):
    predict = "predict pay.model pay.csv"
    for command, name in [
        (f"fit pay.csv --id id {SMALL}", "new.model"),
        (predict, "out.parquet"),
        (f"{predict} --strict", "out.csv.gz"),
    ]:
        os.symlink("/dev/full", name)
        assert f"{name}: No space left" in run(f"{command} -o {name}").error(4)
    with io.TextIOWrapper(io.FileIO("/dev/full", "w")) as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert "standard output: No space left" in run(predict).error(4)


def test_evaluate_agrees_with_the_library(run):
    X, y = load_keel("glass2")
    options = {"n_hidden": 20, "n_networks": 2, "random_state": 0, "outer_cv": 3, "n_repeats": 2}
    line = f"evaluate keel:glass2 {SMALL} --outer-cv 3 --repeats 2"
    expected = fastelm.evaluate(X, y, **options)
    assert run(f"{line} --json").json()["gmean"] == expected.to_dict()["gmean"]
    compared = run(f"{line} --method elm,stratified").out
    assert "elm" in compared and "stratified" in compared


def test_held_out_predictions_do_not_depend_on_the_size_of_a_block(run, monkeypatch):
    line = f"evaluate pay.csv --id id {SMALL} --method balanced,stratified --repeats 2"
    assert run(f"{line} -o whole.csv").code == 0
    use_small_blocks(monkeypatch, 2240)
    assert run(f"{line} -o blocks.csv").code == 0
    assert len(pd.read_csv("blocks.csv")) == 2 * 2 * 400
    pd.testing.assert_frame_equal(pd.read_csv("blocks.csv"), pd.read_csv("whole.csv"), rtol=1e-9)


def test_inspect_describes_a_model(run, model):
    assert run("inspect pay.model --json").json()["report"] == model.report.to_dict()
    assert "Categories (1): city" in run("inspect pay.model").out


def test_a_model_from_an_arff_file_scores_a_csv(run, table):
    write_arff(table)
    run(f"fit pay.arff -o new.model {SMALL}")
    predictions = run("predict new.model pay.arff").column("prediction")
    assert run("predict new.model pay.csv").column("prediction") == predictions
    assert fastelm.gmean(table["label"].to_pylist(), predictions) > 0.8


def test_keel_and_arff_need_no_pyarrow_but_csv_names_the_extra(run, table, monkeypatch):
    write_arff(table)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert run(f"evaluate keel:glass2 {SMALL}").code == 0
    assert run(f"fit pay.arff -o new.model {SMALL}").code == 0
    assert "forward in time" in run(f"evaluate pay.arff --time amount --cv 2 {SMALL}").out
    assert run("assess new.model pay.arff --json").json()["n_rows"] == 400
    expected = fastelm.load("new.model").predict(read_keel("pay.arff").X).tolist()
    assert run("predict new.model pay.arff").column("prediction") == expected
    result = run("evaluate pay.csv")
    assert (result.code, ".[cli]" in result.err) == (5, True)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("", 2, "COMMAND"),
        ("fit pay.csv", 2, "--output"),
        ("fit pay.csv -o m --nodes 0", 2, "--nodes"),
        ("fit absent.csv -o m --nodes 20001", 2, "--nodes must be from 1 to 20,000, not 20,001"),
        ("fit absent.csv -o m --networks 0", 2, "--networks must be from 1 to 10,000"),
        ("fit absent.csv -o m --cv 1", 2, "--cv must be from 2 to 10,000"),
        ("fit absent.csv -o m --seed -1", 2, "--seed must be from 0"),
        ("fit absent.csv -o m --jobs 0", 2, "--jobs can't be 0"),
        ("fit absent.csv -o m --alpha 1,1e13", 2, "--alpha must be at least 0 and at most 1e+12"),
        ("fit absent.csv -o m --alpha 1,x", 2, "expected numbers"),
        ("fit absent.csv -o m --class-weight ok=0", 2, "--class-weight['ok'] must be above 0"),
        ("fit absent.csv -o m --class-weight 5", 2, "such as fraud=20,ok=1"),
        ("fit absent.csv -o m --header-line -1", 2, "--header-line: expected a whole number"),
        ("predict absent.model absent.csv --flag-rate nan", 2, "--flag-rate must be at least 0"),
        ("evaluate absent.csv --outer-cv 1", 2, "--outer-cv must be from 2"),
        ("evaluate absent.csv --repeats 0", 2, "--repeats must be from 1"),
        ("predict pay.model pay.csv --flag-rate 0", 3, "--flag-rate=0 can't be reached"),
        ("predict pay.model pay.csv --flag-rate 0", 3, "lowest reachable --flag-rate is"),
        (
            "evaluate pay.csv --id id --nodes 20000 --networks 10000 --cv 200",
            3,
            "Lower --nodes, --networks or --cv.",
        ),
        ("fit pay.csv -o m --group id --group city", 2, "given both 'id' and 'city'"),
        ("fit pay.csv -o m --class-weight ok=1 --class-weight 007=2", 2, "takes one value"),
        ("fit pay.csv -o m --class-weight ok=1,ok=2", 2, "a class has two weights"),
        ("fit pay.csv -o m -o n", 2, "-o takes one value"),
        ("predict pay.model pay.csv --recall 0.5 --recall 0.9", 2, "takes one value"),
        ("assess pay.model pay.csv --target city --target label", 2, "names 2 columns"),
        ("fit pay.csv -o m --recall 90", 2, "from 0 to 1"),
        ("fit pay.csv -o m --recall 0.9 --precision 0.9", 2, "not allowed with"),
        ("fit pay.csv -o m --positive ok", 2, "--positive needs"),
        ("fit pay.csv -o m --encoding klingon", 2, "klingon"),
        ("fit pay.csv -o m --target city --ignore city", 2, "another role"),
        ("fit pay.csv -o pay.csv", 2, "would replace an input"),
        ("evaluate pay.csv --method svm", 2, "choose from"),
        ("predict pay.model pay.csv --json", 2, "-o FILE"),
        ("fit pay.csv -o m --target lable", 3, "Did you mean 'label'"),
        ("fit pay.csv -o m --target amount", 3, "looks continuous"),
        ("fit pay.csv -o m --target label --target city", 3, "line 2: the target 'label' has"),
        ("fit pay.parquet -o m --target member,city", 3, "fit a model for each target"),
        ("fit pay.csv -o m --target age", 3, "'age' has no value"),
        ("fit pay.parquet -o m --group age", 3, "the group 'age' has no value"),
        ("fit pay.csv -o m --weight amount", 3, "line 3: the weight 'amount' is -0.1321"),
        ("fit pay.parquet -o m --weight city", 3, "must hold numbers"),
        ("fit pay.csv -o m --class-weight 7=2", 3, "not one of the classes"),
        ("evaluate keel:yaest5", 3, "yeast5"),
        ("predict pay.model keel:glass2", 3, "no column 'amount', which the model needs"),
        ("inspect pay.csv", 3, "pay.csv"),
        ("fit absent.csv -o m", 4, "absent.csv"),
        ("fit pay.csv -o absent/m", 4, "absent/m"),
        ("predict absent.model pay.csv", 4, "absent.model"),
    ],
)
def test_a_mistake_gets_a_message_and_its_exit_code(run, line, code, message):
    result = run(line)
    assert (result.code, result.out) == (code, "")
    assert result.err.startswith("fastelm: error: ") and message in result.err
    assert not Path("m").exists()


@pytest.mark.parametrize("name", ["sample_weight", "n_hidden"])
def test_a_column_named_like_a_parameter_keeps_its_name(run, name):
    edit_csv('"amount"', name)
    edit_csv('"0399",', '"0399",x')
    assert f"pass --categorical {name} or --ignore {name}" in run("fit pay.csv -o m --id id").err


def test_a_warning_names_the_flag(run):
    assert "try a smaller --outer-cv." in run(f"evaluate keel:glass5 --outer-cv 10 {SMALL}").err


@pytest.mark.parametrize(("first", "later"), [("1", "1.0"), ("True", "TRUE")])
def test_a_label_that_another_program_respelt_is_one_class(run, first, later):
    edit_csv('"ok"', first, 100)
    edit_csv('"ok"', later, 400)
    assert run(f"fit pay.csv -o m --id id {SMALL} --json").json()["classes"] == ["007", first]


@pytest.mark.parametrize("odd", ["OK", "ok.", "7"])
def test_labels_that_look_alike_are_named(run, odd):
    edit_csv('"ok"', odd, 20)
    message = run("fit pay.csv -o m --id id").error()
    assert repr(odd) in message and ("'007'" if odd == "7" else "'ok'") in message
    summary = run(f"fit pay.csv -o m --id id --categorical label {SMALL} --json").json()
    assert set(summary["classes"]) == {"007", "ok", odd}


def test_a_word_for_missing_is_a_class_or_a_group_only_if_asked(run):
    edit_csv('"0007"', "NA")
    assert "line 9: the group 'id' has no value" in run("fit pay.csv -o m --group id").error()
    assert run(f"fit pay.csv -o m --group id --categorical id {SMALL}").code == 0
    edit_csv('"ok"', "NA")
    assert "--categorical label" in run("fit pay.csv -o m").err
    summary = run(f"fit pay.csv -o m --id id --categorical label {SMALL} --json").json()
    assert summary["classes"] == ["007", "NA", "ok"]


def test_progress_shows_only_on_a_terminal(run, monkeypatch):
    line = f"fit pay.csv -o m --id id {SMALL}"
    assert run(line).err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "%|" in run(line).err


@pytest.mark.parametrize(
    "command", ["fit -o m --method boosted", "evaluate --method auto,balanced --combine vote"]
)
def test_flags_that_clash_with_the_method_are_refused_before_reading(run, command):
    assert run(f"{command} --nodes 5 absent.csv").code == 2


def test_warmup_reports_the_cache_or_that_there_is_none(run, monkeypatch):
    monkeypatch.setattr(fastelm.kernels, "warm_up", lambda _: "cache")
    assert run("warmup --json").json() == {"cache": "cache"}
    monkeypatch.setattr(fastelm.kernels, "warm_up", lambda _: None)
    assert run("warmup").code == 4


@pytest.mark.parametrize("command", ["fit", "predict", "evaluate", "inspect", "warmup"])
def test_every_flag_is_in_the_manual(run, command):
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text("utf-8")
    flags = {word.strip("[],") for word in run(f"{command} --help").out.split() if "--" in word}
    assert flags and not [flag for flag in flags if flag not in manual]


@posix_only
@pytest.mark.parametrize(
    ("name", "code"), [("SIGINT", 130), *further(("SIGTERM", 143), ("SIGHUP", 129))]
)
def test_a_signal_ends_a_piped_run_cleanly(run, name, code):
    stop = getattr(signal, name)
    header, rows = Path("pay.csv").read_bytes().split(b"\n", 1)
    before = set(os.listdir())
    with subprocess.Popen(
        [*COMMAND, "predict", "pay.model", "-", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        process.stdin.write(header + b"\n" + rows * 60)  # returns once most of it has been read
        process.stdin.flush()
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count(b"\n"), set(os.listdir())) == (code, 1, before)


@posix_only
def test_a_closed_pipe_ends_the_run_quietly(run):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "predict", "pay.model", "pay.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_a_closed_pipe_on_windows_ends_the_run_quietly(run, monkeypatch):
    class ClosedPipe(io.StringIO):
        def write(self, text):
            patch.setattr(sys, "platform", "win32")
            raise OSError(errno.EINVAL, "Invalid argument")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", ClosedPipe())
        result = run("inspect pay.model")
    assert result == (141, "", "")


def test_disabled_compilation_is_named(run):
    command = [*COMMAND, "predict", "pay.model", "pay.csv"]
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (5, 1)
    assert "unset NUMBA_DISABLE_JIT" in result.stderr


@posix_only
def test_ctrl_c_during_the_imports_leaves_no_traceback(run):
    Path("slow").mkdir()  # a stand-in for Numba, during whose import the signal comes
    Path("slow/numba.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    result = subprocess.run(
        [*COMMAND, "inspect", "pay.model"],
        capture_output=True,
        env=os.environ | {"PYTHONPATH": "slow"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        timeout=120,
    )
    assert (result.returncode, result.stderr) == (130, b"fastelm: error: interrupted\n")
