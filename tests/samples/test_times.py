"""Times and durations, against Python's own."""

import email.utils
import math
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples.support import evidence, read

ZONES = st.integers(-14 * 4, 14 * 4).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
MOMENTS = st.datetimes(datetime(1700, 1, 2), datetime(2250, 1, 1), timezones=ZONES)


def parts(moment):
    moment = moment.astimezone(UTC)
    return {"at.hour": {f"{moment:%H}"}, "at.weekday": {f"{moment:%a}"}}


def spellings(moment):
    utc = moment.astimezone(UTC)
    naive = utc.replace(tzinfo=None)
    forms = ("%Y-%m-%d %H:%M:%S %z", "%Y%m%dT%H%M%S%z", "%Y/%m/%d %H:%M%z", "%Y-%m-%d %H:%M:%S,%f%z")
    return [
        *(moment, naive, pd.Timestamp(moment), pd.Timestamp(naive), np.datetime64(naive, "ns")),
        *(moment.isoformat(), moment.isoformat() + "[Asia/Tokyo]", str(naive), f" {naive} UTC", f"{naive} +0000 UTC"),
        *(email.utils.format_datetime(moment) + " (CET)", email.utils.format_datetime(utc, usegmt=True)),
        *(f"{naive.isoformat()}z".lower(), f"{naive}+00", *map(moment.strftime, forms)),
    ]


@settings(max_examples=150)
@given(MOMENTS)
def test_every_spelling_gives_the_hour_and_weekday_and_no_more(moment):
    written = spellings(moment)
    samples = read([{"at": each} for each in written], labeled=False, scoring="auto")
    assert [evidence(samples, row) for row in range(len(written))] == [parts(moment)] * len(written)


@given(st.integers(2 * 10**8, 4 * 10**9))
def test_a_unix_time_in_any_unit(seconds):
    written = [seconds, seconds + 0.25, str(seconds), seconds * 10**3, seconds * 10**6, seconds * 10**9 + 10**6]
    samples = read([{"label": "a", "at": each, "_time": each} for each in written], fields={"at": "time"})
    assert [evidence(samples, row) for row in range(6)] == [parts(datetime.fromtimestamp(seconds, UTC))] * 6
    assert samples.times == pytest.approx(1000 * seconds, abs=251)


@given(st.dates())
def test_a_date_is_its_midnight(day):
    assert evidence(read([{"at": day}], labeled=False)) == {"at.hour": {"00"}, "at.weekday": {f"{day:%a}"}}


@pytest.mark.parametrize(
    "text",
    [
        *("2026-13-01", "1234-5-6", "2026-01-05 25:00", "2026-01-05T10:00:00Z ERROR", "2026-01-05 10:00 [ERROR]"),
        *("2026-01-05 was fine", "10 May 2026 was fine", "09:30:00", "555-12-3456", "P1", "P2M", "PT", "P3DX"),
    ],
)
def test_what_only_resembles_a_time_is_text(text):
    assert isinstance(evidence(read([{"at": text}], labeled=False))["at"], list)


@given(st.timedeltas(timedelta(days=-9999), timedelta(days=9999)))
def test_a_duration_is_its_seconds(duration):
    written = [duration, pd.Timedelta(duration), np.timedelta64(duration).astype("m8[ns]")]
    samples = read([{"took": each} for each in written], labeled=False)
    assert [evidence(samples, row)["took"] for row in range(3)] == pytest.approx([duration.total_seconds()] * 3)


@pytest.mark.parametrize(
    ("text", "seconds"), [("P1W", 604_800), ("PT1H30M", 5400), ("PT-1M-30S", -90), ("P1DT0,5S", 86_400.5)]
)
def test_durations_of_other_languages(text, seconds):
    assert evidence(read([{"took": text}], labeled=False)) == {"took": seconds}


@pytest.mark.parametrize(
    ("chosen", "value", "expected"),
    [
        ({"fields": {"at": "time"}, "ignore": ["at.weekday"]}, "09:30:00", {"at.hour": {"09"}}),
        ({"fields": {"at": "time"}}, "never", {"at": ["never"]}),
        ({"fields": {"at": "category"}}, date(2026, 1, 5), {"at": {"2026-01-05"}}),
        ({"fields": {"at": "number"}}, datetime.fromtimestamp(-1.5, UTC), {"at": -1.5}),
        ({}, 1_800_000_000, {"at": 1.8e9}),
    ],
)
def test_declarations(chosen, value, expected):
    assert evidence(read([{"at": value}], labeled=False, **chosen)) == expected


def test_a_samples_own_time_may_be_missing():
    samples = read([{"label": "a", "n": 1, "_time": time} for time in (None, "", " ", math.nan, pd.NaT)])
    assert (np.isnan(samples.times).all(), samples.problems) == (True, {})
