"""Date, time and duration columns, in every library and unit."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from encoders import fit
from model_files import levels
from numpy.testing import assert_allclose, assert_array_equal

import fastelm

NAN = np.nan
PARIS = ZoneInfo("Europe/Paris")
MOMENTS = [
    dt.datetime(2024, 2, 29, 13, 30),
    None,
    dt.datetime(1969, 12, 31, 23, 59, 59),
    dt.datetime(2050, 7, 4, 6, 15),  # in summer time, which Arrow's own conversion doesn't know
]
DATES = [moment and moment.date() for moment in MOMENTS]
ZONED = [moment and moment.replace(tzinfo=PARIS) for moment in MOMENTS]
TIMES = [dt.time(13, 30), None, dt.time(0), dt.time(23, 59, 59)]
DURATIONS = [dt.timedelta(days=2), None, dt.timedelta(seconds=-90), dt.timedelta(0)]
each_library = pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])


def twin(moment):
    if moment is None:
        return [NAN] * 6
    days = moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() / 86_400
    hour = moment.hour + moment.minute / 60 + (moment.second + moment.microsecond / 1e6) / 3600
    return [days, moment.month, moment.day, moment.weekday(), moment.timetuple().tm_yday, hour]


def forms(values, types):
    """The same values as objects, and in each of these Arrow types in each library."""
    tables = [pd.DataFrame({"t": pd.Series(values, dtype=object)})]
    for kind in types:
        arrow = pa.table({"t": pa.array(values, kind)})
        tables += [arrow, pa.concat_tables([arrow[:1], arrow[1:]]), pl.from_arrow(arrow)]
        tables += [arrow.to_pandas(), arrow.to_pandas(types_mapper=pd.ArrowDtype)]
    return tables


def assert_all_give(tables, expected):
    encoder, first = fit(tables[0])
    assert_allclose(first, expected, rtol=1e-14)
    for table in tables:
        own_encoder, sample = fit(table)
        assert own_encoder.columns == encoder.columns
        assert_array_equal(sample, first)
        assert_array_equal(encoder.encode(table), first)
        assert encoder.encode(table[:0]).shape == (0, encoder.width)


UNITS = "s", "ms", "us", "ns"
SECOND_TYPES = [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")]


@pytest.mark.parametrize(
    ("values", "types", "expected"),
    [
        (MOMENTS, [pa.timestamp(unit) for unit in UNITS], [twin(m) for m in MOMENTS]),
        (ZONED, [pa.timestamp(unit, "Europe/Paris") for unit in UNITS], [twin(m) for m in ZONED]),
        (
            DATES,
            [pa.date32(), pa.date64()],
            [twin(day and dt.datetime.combine(day, dt.time()))[:5] for day in DATES],
        ),
        (TIMES, SECOND_TYPES, [[13.5], [NAN], [0], [24 - 1 / 3600]]),
        (DURATIONS, [pa.duration(unit) for unit in UNITS], [[172_800], [NAN], [-90], [0]]),
    ],
    ids=["naive", "zoned", "dates", "times", "durations"],
)
def test_every_library_and_unit_gives_the_same_parts(values, types, expected):
    assert_all_give(forms(values, types), expected)


def test_fractions_of_a_second():
    moments = [moment and moment.replace(microsecond=123_000) for moment in MOMENTS]
    assert_all_give(forms(moments, map(pa.timestamp, UNITS[1:])), list(map(twin, moments)))
    latency = pd.DataFrame({"t": pd.to_timedelta([1, 250], unit="ns")})
    assert_all_give([latency, latency.astype(object), pa.table(latency)], [[1e-9], [250e-9]])


def test_the_first_and_last_years():
    ends = [dt.datetime.min, dt.datetime.max, dt.datetime(1600, 2, 29, 12)]
    assert_all_give(forms(ends, [pa.timestamp("us")]), list(map(twin, ends)))
    zoned = pa.table({"t": pa.array(ends, pa.timestamp("us", "Asia/Tokyo"))})
    assert_array_equal(fit(zoned)[1][:2, 1:3], [[1, 1], [1, 1]])  # Tokyo is already in 10000
    longest = pd.DataFrame({"t": pd.Series([dt.timedelta(999_999_999), None], dtype=object)})
    assert_array_equal(fit(longest)[1], [[999_999_999 * 86_400], [NAN]])


def test_rarer_forms():
    encoder, expected = fit(pa.table({"t": DATES}))
    numpy_objects = pd.Series([day and np.datetime64(day) for day in DATES], dtype=object)
    for table in (
        pd.DataFrame({"t": pd.PeriodIndex(DATES, freq="D")}),
        pd.DataFrame({"t": numpy_objects}),
        pd.DataFrame({"t": pd.Series(DATES, dtype=object).fillna(pd.NaT)}),
        pd.DataFrame({"t": pd.Categorical(DATES)}),
        pa.table({"t": pc.run_end_encode(pa.array(DATES))}),
    ):
        assert_array_equal(encoder.encode(table), expected)
    assert_array_equal(fit(pl.DataFrame({"^t$": DATES}))[1], expected)


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "Pacific/Apia"])
def test_clock_changes_fall_on_the_right_second(zone):
    half_hours = pd.date_range("2011-01-01", "2012-06-01", freq="30min", tz="UTC", unit="s")
    instants = half_hours.append(half_hours - pd.Timedelta(seconds=1)).tz_convert(zone)
    table = pd.DataFrame({"t": instants})
    encoder, _ = fit(table[::100])
    sample = encoder.encode(table)
    assert_array_equal(sample[:, 2], instants.day)
    assert_allclose(sample[:, 5], instants.hour + instants.minute / 60 + instants.second / 3600)
    assert_array_equal(encoder.encode(table[::7].astype(object)), sample[::7])


@pytest.mark.parametrize(
    ("zone", "name"),
    [("dateutil/Europe/Paris", "Europe/Paris"), ("-03:30", "-03:30"), ("UTC", "UTC")],
)
def test_the_zone_of_training_gives_the_parts(zone, name):
    instants = pd.to_datetime(["2024-01-31 23:30", "2024-07-01 01:00"], utc=True)
    local = instants.tz_convert(zone)
    encoder, sample = fit(pd.DataFrame({"t": local}))
    assert encoder.columns[0]["zone"] == name
    assert_array_equal(sample[:, -1], local.hour + local.minute / 60)
    assert_array_equal(encoder.encode(pd.DataFrame({"t": local.tz_convert("Asia/Tokyo")})), sample)


def test_objects_in_several_zones_are_read_in_utc():
    moments = [ZONED[0], ZONED[3].astimezone(ZoneInfo("Asia/Tokyo"))]
    encoder, sample = fit(pd.DataFrame({"t": pd.Series(moments, dtype=object)}))
    assert encoder.columns[0]["zone"] == "UTC"
    assert_array_equal(sample[:, -1], [12.5, 4.25])


def test_constant_parts_are_left_out():
    mondays = [dt.datetime(2024, 1, day, 9) for day in (1, 8, 15)]
    table = pa.table({"x": [1, 2, 3], "t": mondays, "same": mondays[:1] * 3, "c": list("aba")})
    encoder, sample = fit(table)
    assert encoder.columns[1]["parts"] == ["days", "day", "day_of_year"]
    assert encoder.columns[2]["parts"] == ["days"]
    assert sample.shape == (3, 7)


@each_library
def test_empty_columns(make):
    no_dates = pa.table({"t": pa.array([None] * 4, pa.timestamp("us", "UTC"))})
    encoder, _ = fit(no_dates)
    assert encoder.columns[0]["kind"] == "empty"
    assert np.isnan(encoder.encode(make({"t": MOMENTS}))).all()
    for values in (MOMENTS, TIMES, [1.0, 2.0]):
        encoder, _ = fit(make({"t": values}))
        for nothing in (no_dates, make({"t": [None, None]}), make({"t": [NAN]})):
            assert np.isnan(encoder.encode(nothing)).all()


def test_a_categorical_of_dates_stays_a_category():
    for table in (
        pd.DataFrame({"t": pd.Categorical(DATES)}),
        pa.table({"t": pa.array(DATES).dictionary_encode()}),
    ):
        assert levels(fit(table)[0].columns[0]) == ["1969-12-31", "2024-02-29", "2050-07-04", None]


@each_library
@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (MOMENTS, ["01/02/2024"], "holds '01/02/2024', which is not a date or time in ISO"),
        (MOMENTS, [20240101], "holds numbers, but .* fitted on dates.*Convert"),
        (DURATIONS, [1.5], "holds numbers, but .* fitted on durations"),
        (MOMENTS, TIMES, "holds times of day, but .* fitted on dates"),
        (TIMES, DURATIONS, "holds durations, but .* fitted on times of day"),
        ([1.0, 2.0], DATES, "holds dates, but .* fitted on numbers.*Convert"),
        (["a", "b"], MOMENTS, "holds dates, but .* fitted on categories.*Convert"),
        (MOMENTS, ZONED, r"has a time zone \(Europe/Paris\).*remove the zone"),
        (ZONED, MOMENTS, "has no time zone, but .* in Europe/Paris"),
        (ZONED, DATES, "has no time zone"),
    ],
)
def test_another_kind_at_predict_is_refused(make, fitted, given, message):
    encoder, _ = fit(make({"t": fitted}))
    with pytest.raises(ValueError, match=f"Column 't' of X {message}"):
        encoder.encode(make({"t": given}))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([MOMENTS[0], ZONED[0]], "mixes values with and without a time zone"),
        ([DATES[0], "soon"], "mixes kinds"),
        (["soon", DATES[0]], "mixes kinds"),
        ([DATES[0], TIMES[0]], "mixes kinds"),
        ([dt.time(3, tzinfo=dt.UTC)] * 2, "holds times of day with a time zone"),
    ],
)
def test_unusable_objects_are_refused(values, message):
    with pytest.raises(TypeError, match=f"Column 't' of X {message}"):
        fit(pd.DataFrame({"t": pd.Series(values, dtype=object)}))


def test_an_unknown_zone_and_an_array_are_refused():
    with pytest.raises(ValueError, match=r"Column 't'.*'Mars/Olympus' is unknown"):
        fit(pa.table({"t": pa.array([1, 2], pa.timestamp("s", "Mars/Olympus"))}))
    with pytest.raises(TypeError, match="date columns: 't'"):
        fit(pa.table({"t": TIMES}))[0].encode(np.zeros((1, 1)))


@pytest.mark.parametrize("method", ["balanced", "stratified", "kfold", "elm"])
def test_every_method_learns_the_weekend(method):
    seconds = np.random.default_rng(0).integers(1.6e9, 1.7e9, 1200)
    table = pd.DataFrame({"t": pd.to_datetime(seconds, unit="s")})
    y = table["t"].dt.day_of_week >= 5
    model = fastelm.fit(table[:900], y[:900], method=method, n_hidden=60, random_state=0)
    assert fastelm.gmean(y[900:], model.predict(pl.from_pandas(table[900:]))) > 0.9
