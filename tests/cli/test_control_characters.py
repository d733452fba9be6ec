import logging
import re
import subprocess
import sys

import pytest

import crowdveil
from crowdveil.model.progress import working

TITLE = "\x1b]0;owned\x07\x9b2J\u202e"
SPELLED = r"\x1b]0;owned\x07\x9b2J\u202e"
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture
def traces(tmp_path):
    file = tmp_path / f"{TITLE}.csv"
    file.write_text(f"who{TITLE},time,lat,lon\nann,1715558400,45,5\n", encoding="utf-8")
    return file


def test_in_results_and_errors_of_the_command_line(run, traces):
    area = ["--bbox=4,44,6,46", "--grid=1deg", "--start=2024-05-13", "--end=2024-05-14"]
    for words in [
        ["inspect", traces, "--columns=person=1"],
        ["inspect", traces, "--columns=person=none"],
        ["inspect", traces.with_suffix(".gone")],
        ["aggregate", traces, *area, "--columns=person=1", "-o", traces.with_suffix(".parquet")],
    ]:
        ran = run(*words)
        assert SPELLED in ran.out + ran.err
        assert not CONTROLS.search(ran.out + ran.err)


@pytest.mark.parametrize("words", [["plan", TITLE], ["plan", f"--{TITLE}"], [TITLE]], ids=range(3))
def test_in_usage_errors_since_a_shell_puts_files_names_there(words, run):
    ran = run(*words)
    assert ran.status == 2
    assert not {"\x1b", "\x07", "\x9b"} & set(ran.out + ran.err)


def test_in_a_librarys_warning_and_a_traceback():
    script = f"""import warnings, crowdveil.cli
def inspect(**_): warnings.warn({TITLE!a}); raise KeyError(0) from ValueError({TITLE!a})
crowdveil.inspect = inspect; crowdveil.cli.main()"""
    command = [sys.executable, "-c", script, "inspect", "a.csv"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 1
    assert f"Warning: {SPELLED}\n" in ran.stderr
    assert f"ValueError: {SPELLED}\n" in ran.stderr


def test_in_python(traces, caplog):
    assert SPELLED in repr(crowdveil.inspect(traces, columns="person=1"))
    with pytest.raises(crowdveil.InputError, match=re.escape(SPELLED)):
        crowdveil.inspect(traces.with_suffix(".gone"))
    for name in ("crowdveil.read.files", "another"):
        logging.getLogger(name).warning("%s is 100%% odd", f"{TITLE}\nError: made up")
    assert caplog.messages[-2] == rf"{SPELLED}\nError: made up is 100% odd"
    assert caplog.messages[-1].startswith(TITLE)


def test_in_progress_bars_which_only_a_terminal_gets(run, traces, monkeypatch):
    assert "Inspecting" not in run("inspect", traces, "--columns=person=1").err
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "200"}.items():
        monkeypatch.setenv(name, value)
    with working(f"Unpacking [red]{TITLE}"):
        pass
    ran = run("inspect", traces, "--columns=person=1")
    assert f"[red]{SPELLED}" in ran.err
    assert "\x1b]" not in ran.err
    assert "Inspecting the traces" in ran.err
    assert "Inspecting" not in ran.out
