"""Dates in text: what is read, and what is refused rather than guessed."""

from datetime import UTC, datetime, time

import pandas as pd
import pytest
from command_line import run_line
from encoders import fit
from model_files import load_stored, stored


def fitted_on(example):
    return fit(pd.DataFrame({"t": [example, example.replace(minute=7)]}))[0].model


@pytest.mark.parametrize(
    ("format", "text", "expected"),
    [
        (None, "2024-02-29", datetime(2024, 2, 29)),
        (None, "20240229", datetime(2024, 2, 29)),
        (None, "0001-01-01 10:30", datetime(1, 1, 1, 10, 30)),
        (None, "2024-02-29T10:30:01.250000000Z", datetime(2024, 2, 29, 10, 30, 1, 250_000, UTC)),
        (None, "2024-02-29 10:30:00+0100", datetime(2024, 2, 29, 9, 30, tzinfo=UTC)),
        (None, "10:30:01.5", time(10, 30, 1, 500_000)),
        ("%d/%m/%Y", "3/04/2024", datetime(2024, 4, 3)),
        ("%m/%d/%y %I:%M %p", "03/04/24 1:05 PM", datetime(2024, 3, 4, 13, 5)),
        ("%Y-%j", "2024-060", datetime(2024, 2, 29)),
        ("%b %Y", "Feb 2024", datetime(2024, 2, 1)),
        ("%H.%M", "9.30", time(9, 30)),
    ],
)
def test_what_is_read(format, text, expected):
    document = stored(fitted_on(expected))
    document["encoder"]["columns"][0]["format"] = format
    read, given = load_stored(document).explain([{"t": text}, {"t": expected}]).data[:, 0]
    assert read == given


@pytest.mark.parametrize(
    "text",
    [
        "03/04/2024",
        "2023-02-29",
        "2024",
        "1701011201234",
        "2024-01-02+01:00",
        "2024-01-02T10.30",
        "25:00",
        "10:00Z",
    ],
)
def test_what_is_not_iso(text):
    with pytest.raises(ValueError, match="which is not a date or time in ISO 8601"):
        fitted_on(datetime(2024, 1, 1)).predict([{"t": text}])


@pytest.mark.parametrize(
    "format",
    ["", "dd/mm/yyyy", "%d/%m", "%d/%M/%Y", "%Y-%m-%d %I", "%I:%M", "%H:%M%z", "%Y-%m-%m", "%Q"],
)
def test_a_format_with_a_gap_or_a_wrong_code_is_refused(format, tmp_path, capsys):
    (path := tmp_path / "t.csv").write_text("t,y\n2024-01-01,0\n2024-01-02,1\n")
    result = run_line(f"evaluate '{path}' --date t --date-format '{format}'", capsys)
    assert "the date format" in result.error(2)
