"""One clock for files and standard input."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from bf_segment.errors import InputError
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.signals import Expected, open_signals
from bf_segment.signals.clock import Cadence, Ticker
from bf_segment.signals.live import live_frames

NAN = np.nan
UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
UNIX_S = 1_704_153_595  # five seconds before a midnight


def opened(tmp_path, text, **expected):
    (tmp_path / "a.csv").write_text(text)
    return open_signals(tmp_path / "a.csv", Expected(**expected))


def streamed(text, fps=5.0, columns=("x",), **more):
    """The frames, and what was reported."""
    told = []
    frames = live_frames(text.splitlines(True), "input", Expected(len(columns), columns, fps, **more), told.append)
    return np.concatenate(list(frames)), [str(error) for error in told]


def data_set(root, table, labels, **keys):
    for folder, text in ("sensors", table), ("annotations", labels):
        (root / folder).mkdir(exist_ok=True)
        (root / folder / "a.csv").write_text(text)
    return Corpus(DataSpec(str(root), fold="all", **keys)).checked()


def table(header, stamps):
    return f"{header}\n" + "".join(f"{stamp},{row % 7}\n" for row, stamp in enumerate(stamps))


def moment(seconds):
    return datetime.fromtimestamp(UNIX_S, UTC).replace(tzinfo=None) + timedelta(seconds=seconds)


@st.composite
def writings(draw):
    return {
        "fps": draw(st.sampled_from([5, 30000 / 1001, 51.2, 200])),
        "form": draw(st.sampled_from([*UNITS, "iso", "date and time", "time of day"])),
        "stated": draw(st.booleans()),
        "origin_s": draw(st.sampled_from([0, 20, 5000.25, UNIX_S])),
        "jitter": draw(st.sampled_from([0, 0.05, 0.2])),
        "dropouts": draw(st.lists(st.tuples(st.integers(1, 260), st.integers(1, 30)), max_size=3)),
        "extras": draw(st.sets(st.sampled_from(["seq", "pkt7", "device", "comment", "label", "weather"]))),
        "labels": draw(st.sampled_from(["rows", "from the start", "on its clock"])),
        "delimiter": draw(st.sampled_from(",;\t")),
        "seed": draw(st.integers(0, 99)),
    }


def write(fps, form, stated, origin_s, jitter, dropouts, extras, labels, delimiter, seed):
    """One recording of 300 frames, whose input `x` gives away its frame: the table, its labels and the frames kept."""
    rng, frames = np.random.default_rng(seed), np.arange(300)
    kept = np.setdiff1d(frames, [frame for start, length in dropouts for frame in range(start, start + length)])
    times = (kept + rng.uniform(-jitter, jitter, len(kept)) * (kept > 0)) / fps
    if form in UNITS:
        decimals = {"s": 6, "ms": 3}.get(form, 0)
        title = f"time ({form})" if stated else "timestamp"
        columns = {title: [f"{(origin_s + time) * UNITS[form]:.{decimals}f}" for time in times]}
    else:
        dates, hours = ([moment(time).strftime(part) for time in times] for part in ("%Y-%m-%d", "%H:%M:%S.%f"))
        columns = {"when": list(map("T".join, zip(dates, hours, strict=True)))} if form == "iso" else {"Time": hours}
        columns |= {"Date": dates} if form == "date and time" else {}
        origin_s = 86_395 if form == "time of day" else UNIX_S
    columns |= {"x": kept, "y": rng.normal(size=len(kept)).round(3), "seq": kept, "pkt7": kept + 1000}
    columns |= {"device": [7] * len(kept), "comment": [""] * len(kept), "label": kept // 50}
    columns |= {"weather": ["fine and dry"] * len(kept)}
    titles = rng.permutation([title for title in columns if title in extras or title.lower()[:2] in "ti da wh x y"])
    rows = [titles, *zip(*(columns[title] for title in titles), strict=True)]
    edges = np.arange(0, 301, 50)
    header = "start_frame,end_frame,label" if labels == "rows" else "start_s,end_s,label"
    edges = np.searchsorted(kept, edges) if labels == "rows" else edges / fps + origin_s * (labels == "on its clock")
    segments = "".join(f"\n{edges[label]},{edges[label + 1]},c{label}" for label in range(6))
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows), header + segments, kept


EARLY_GAP = {"fps": 1, "form": "time of day", "stated": False, "origin_s": 0, "jitter": 0.2, "extras": {"seq"}}
EARLY_GAP |= {"dropouts": [(1, 21), (34, 11)], "labels": "on its clock", "delimiter": ";", "seed": 82}


@settings(max_examples=60, phases=[Phase.explicit, Phase.generate])
@given(writing=writings())
@example(writing=EARLY_GAP)
def test_however_it_is_written_the_same_label_meets_the_same_signal(tmp_path_factory, writing):
    root, (text, labels, kept) = tmp_path_factory.mktemp("written"), write(**writing)
    try:
        corpus = data_set(root, text, labels)
    except InputError as refusal:  # only where nothing shows the unit, and then the flag that it names must do
        assert "--time-unit" in str(refusal)
        assert writing["form"] in ("ms", "us", "ns") and not writing["stated"] and writing["origin_s"] != UNIX_S
        corpus = data_set(root, text, labels, time_unit=writing["form"])
    assert sorted(corpus.expected.columns) == ["x", "y"]
    assert corpus.fps == pytest.approx(writing["fps"], rel=0.002)
    recording = corpus.examples["a"]
    features, names = recording.features(), np.array(recording.timeline.classes)[recording.timeline.labels]
    x = features[:, corpus.expected.columns.index("x")]
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(x)), kept)
    np.testing.assert_array_equal(x[kept], kept)
    assert names[kept].tolist() == [f"c{frame // 50}" for frame in kept]
    np.testing.assert_array_equal(streamed(text, corpus.fps, corpus.expected.columns)[0], features)


@given(st.lists(st.sampled_from([0, 0.001, 0.04, 0.1, 0.13, 0.5]), min_size=2), st.booleans(), st.integers(1, 5))
def test_frames_do_not_depend_on_how_rows_are_cut_into_pieces(steps, packed, size):
    times, rows = np.cumsum([0, *steps]), np.arange(len(steps) + 1, dtype=np.float32)[:, None]
    whole, ticker = Ticker(10, Cadence(0.1, packed=packed)), Ticker(10, Cadence(0.1, packed=packed))
    pieces = [p for i in range(0, len(rows), size) for p in ticker.push(times[i : i + size], rows[i : i + size])]
    np.testing.assert_array_equal(np.concatenate(pieces), np.concatenate(list(whole.push(times, rows))))


CLOCKS = {
    "Unix milliseconds": (table("timestamp,x", UNIX_S * 1000 + 20 * np.arange(99)), 50),
    "Unix nanoseconds": (table("stamp,x", UNIX_S * 10**9 + 2 * 10**7 * np.arange(99)), 50),
    "nanoseconds since booting": (table("time,x", 49 * 10**12 + 2 * 10**7 * np.arange(99)), 50),
    "a unit under the title": (table("Time,x\nms,g", 40 * np.arange(99)), 25),
    "a header as a remark": (table("# time_ms,x", 40 * np.arange(99)), 25),
    "NTSC": (table("time,x", (np.arange(999) * 1.001 / 30).round(4)), 30000 / 1001),
    "51.2 Hz": (table("time,x", (np.arange(999) / 51.2).round(3)), 51.2),
    "three rows a stamp": (table("time_ms,x", np.arange(99) // 3 * 30), 100),
    "bursts": (table("time_ms,x", np.arange(99) // 3 * 30 + np.arange(99) % 3 * 0.2), 100),
    "whole seconds": (table("time,x", [moment(row // 20) for row in range(200)]), 20),
    "serial dates": (table("time,x", (45292.9995 + np.arange(99) / 86400).round(10)), 1),
    "a serial date and a time": (table("Date,Time,x", ["45292,23:59:58", "45292,23:59:59", "45293,0:00:00"]), 1),
    "a serial date and a share": (table("Date,Time,x", [f"45292,{0.5 + s / 86400:.10f}" for s in range(99)]), 1),
    "keys and values above": ("Date,Monday\nWeight,70 kg\n" + table("time,x", np.arange(99) / 4), 4),
    "US dates": (table("time,x", [moment(s).strftime("%m/%d/%Y %I:%M:%S %p") for s in range(9)]), 1),
    "European dates": (table("time,x", [moment(s).strftime("%d/%m/%Y %H:%M:%S") for s in range(9)]), 1),
    "named months": (table("time,x", [moment(s).strftime("%d-%b-%Y %H:%M:%S") for s in range(9)]), 1),
    "a change of time zone": (table("time,x", ["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00"]), 1),
    "start and rate above": (f"{UNIX_S}.000\n32.000\n" + "".join(f"{row % 7}\n" for row in range(99)), 32),
    "ActiGraph's title": (
        "-- Made by ActiGraph date format M/d/yyyy at 30 Hz --\nSerial Number: A\nStart Time 09:00:00\nx\n0\n1\n2\n",
        30,
    ),
    "a rate in the title": ("Sampling rate (Hz): 64\n\nx\n" + "".join(f"{row % 7}\n" for row in range(99)), 64),
}


@pytest.mark.parametrize("kind", CLOCKS)
def test_clocks_as_loggers_write_them(tmp_path, kind):
    text, fps = CLOCKS[kind]
    signals = opened(tmp_path, text)
    values = signals.read()
    assert signals.fps == fps
    assert values.ravel().tolist() == [row % 7 for row in range(len(values))]
    assert len(values) >= text.count("\n") - 4
    np.testing.assert_array_equal(streamed(text, fps)[0], values)


def test_a_unit_in_doubt_is_refused_until_a_flag_or_the_rate_settles_it(tmp_path):
    text = table("time,x", 20 * np.arange(50))
    with pytest.raises(InputError, match=r"s \(0.05 a second\) or ms \(50 a second\); give --time-unit"):
        opened(tmp_path, text)
    assert opened(tmp_path, text, reading={"time_unit": "s"}).fps == 0.05
    assert len(opened(tmp_path, text, fps=50).read()) == 50


@pytest.mark.parametrize(
    ("stamps", "words"),
    [
        ([0, 0.1, 0.2, 0.3, 0.1], "line 6: its time stamp goes back"),
        ([0.3, 0.2, 0.1, 0], "line 3: its time stamp goes back"),
        ([0, 0.2, 0.1], "line 4: its time stamp goes back"),
        ([0, 0.1, 0.2, 0.3, 1e9], "line 6: its time is past the limit"),
        ([0, 0.1, 0.2, "soon"], "line 5: 'soon' is not a number"),
        (["01/02/2024 10:00:00", "01/02/2024 10:00:01", "05/03/2024 10:00:00"], "line 4: .* --date-order"),
    ],
)
def test_stamps_that_cannot_be_placed_are_refused(tmp_path, stamps, words):
    with pytest.raises(InputError, match=words):
        opened(tmp_path, table("time,x", stamps)).read()


def test_dated_labels_need_the_order_of_day_and_month(tmp_path):
    rows = table("time,x", [f"02/01/2024 09:00:0{second}" for second in range(6)])
    labels = "start,end,label\n2024-01-02 09:00:02,2024-01-02 09:00:04,a\n"
    with pytest.raises(InputError, match="--date-order"):
        data_set(tmp_path, rows, labels)
    with pytest.raises(InputError, match="none of its labels falls within"):
        data_set(tmp_path, rows, labels, date_order="mdy")
    for title, keys in ("", {"date_order": "dmy"}), ("date format dd/MM/yyyy\n", {}):
        assert data_set(tmp_path, title + rows, labels, **keys).examples["a"].timeline.segments[0][:2] == (2, 4)


def test_labels_that_could_count_from_either_origin_are_refused(tmp_path):
    rows, labels = table("time,x", range(20, 120)), "start_s,end_s,label\n5,30,a\n30,60,b\n"
    with pytest.raises(InputError, match="--label-origin"):
        data_set(tmp_path, rows, labels)
    for origin, start in ("clock", 10), ("first-row", 30):
        assert data_set(tmp_path, rows, labels, label_origin=origin).examples["a"].timeline.segments[1][0] == start


def test_a_long_gap_is_reported_and_unlabelled_and_a_short_one_is_bridged(cli, tmp_path):
    stamps = np.r_[0:3, 23:100, 400:500] / 10
    corpus = data_set(tmp_path, table("time,x", stamps), "start_s,end_s,label\n0,50,a\n")
    recording = corpus.examples["a"]
    assert np.flatnonzero(recording.timeline.labels < 0).tolist() == list(range(100, 400))
    assert (recording.missing_frames, np.isnan(recording.features()).sum()) == (320, 320)
    assert "300 of those frames lie in long gaps" in "".join(corpus.describe())
    assert '"missing_frames": 320' in cli("check", tmp_path, "--json")[1]


GOOD = [f"{row / 5:.1f},{row}" for row in range(30)]
SPOILT = {
    "a garbled stamp": ({5: "1.0x,5"}, [5]),
    "a garbled first stamp": ({0: "?0,0"}, [0]),
    "a garbled value": ({5: "1.0,5#"}, [5]),
    "an infinite value": ({5: "1.0,inf"}, [5]),
    "half a first row": ({0: "0.0"}, [0]),
    "half a row": ({5: "1."}, [5]),
    "an open quote": ({5: '"1.0,5'}, [5]),
    "a repeated stamp": ({5: "0.8,5"}, []),
    "a stamp far ahead": ({5: "100.0,5"}, [5]),
    "a stamp that goes back": ({9: "0.4,9"}, [9]),
    "a gap": (dict.fromkeys(range(3, 12), ""), range(3, 12)),
    "a long gap at once": (dict.fromkeys(range(1, 20), ""), range(1, 20)),
    "a clock that starts again": ({row: f"{row / 5 - 4:.1f},{row}" for row in range(20, 30)}, []),
    "a clock that is set to the date": ({row: f"{UNIX_S + row / 5:.1f},{row}" for row in range(20, 30)}, []),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_live_stream_neither_ends_nor_shifts(fault):
    changes, missing = SPOILT[fault]
    frames, told = streamed("time,x\n" + "".join(changes.get(row, text) + "\n" for row, text in enumerate(GOOD)))
    np.testing.assert_array_equal(frames.ravel(), [NAN if row in missing else row for row in range(30)])
    assert [line.startswith("input, line ") for line in told] == [True]


def test_a_bad_row_without_a_stamp_keeps_its_frame():
    frames, told = streamed("x,y\n1,2\n1,2,3\n,\noops,2\n5,\n", columns=("x", "y"))
    np.testing.assert_array_equal(frames, [[1, 2], [NAN, NAN], [NAN, NAN], [NAN, NAN], [5, NAN]])
    assert len(told) == 2


@pytest.mark.parametrize("lines", [["time,x", *GOOD], ["frame,x", *(f"{n},{n}" for n in range(30))], ["x", *"123"]])
def test_a_live_stream_never_reads_ahead(lines):
    remaining = iter(lines)
    for count, frames in enumerate(live_frames(remaining, "input", Expected(1, ("x",), 5), pytest.fail), 1):
        assert (len(frames), remaining.__length_hint__()) == (1, len(lines) - 1 - count)
    assert count == len(lines) - 1


@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 1, 4]), st.sampled_from("ab"), st.sampled_from("012")), min_size=1))
def test_an_event_log_streams_as_its_file_is_read(tmp_path_factory, events):
    times = UNIX_S + np.cumsum([step for step, _, _ in events])
    for valued in True, False:
        rows = (
            f"{time:.1f},{name}{f',{value}' * valued}\n" for time, (_, name, value) in zip(times, events, strict=True)
        )
        text = f"time,sensor{',status' * valued}\n{''.join(rows)}"
        whole = opened(tmp_path_factory.mktemp("log"), text, fps=1, columns=("a", "b")).read()
        np.testing.assert_array_equal(streamed(text, 1, ("a", "b"))[0], whole)


def test_rows_that_come_whenever_they_will_are_held_and_not_missing(tmp_path):
    stamps = np.random.default_rng(0).exponential(0.02, 2000).cumsum().round(4)
    signals = opened(tmp_path, table("time,x", stamps))
    assert signals.fps == pytest.approx(50, rel=0.12)
    assert np.isnan(signals.read()).mean() < 0.05


def test_a_live_log_is_not_shifted_by_a_stamp_far_ahead():
    frames, told = streamed("time,sensor,value\n0,x,on\n900,x,2\n2,x,off\n3,tap,on\nsoon,x,on\n", fps=1)
    assert (frames.ravel().tolist(), len(told)) == ([2, 2, 0, 0], 3)


@pytest.mark.parametrize("stamp", ["0", "2024-01-05"])
def test_stamps_that_stand_still_leave_a_row_a_frame(tmp_path, stamp):
    text = table("time,x", [stamp] * 300)
    assert streamed(text)[0].tolist() == opened(tmp_path, text, fps=5).read().tolist() == [[n % 7] for n in range(300)]


MISTITLED = {
    "Unix seconds": ("epoch (ms)", (UNIX_S + np.arange(200) / 50).round(3), "s", 50),
    "whole Unix seconds": ("epoch (ms)", UNIX_S + np.arange(200), "s", 1),
    "Unix milliseconds": ("time (s)", UNIX_S * 1000 + 20 * np.arange(200), "ms", 50),
    "Unix nanoseconds": ("time_ms", UNIX_S * 10**9 + 2 * 10**7 * np.arange(200), "ns", 50),
    "seconds from 0": ("time (ms)", np.arange(200) / 50, "s", 50),
}


@pytest.mark.parametrize("kind", MISTITLED)
def test_a_unit_that_the_values_contradict_is_refused_until_the_flag_settles_it(tmp_path, kind):
    title, stamps, unit, fps = MISTITLED[kind]
    text, words = table(f"{title},x", stamps), f"its values look like {unit}; say which is right with --time-unit"
    for expected in {}, {"fps": fps}:
        with pytest.raises(InputError, match=words):
            opened(tmp_path, text, **expected)
    with pytest.raises(InputError, match=words):
        streamed(text, fps)
    signals = opened(tmp_path, text, reading={"time_unit": unit})
    assert (signals.fps, signals.start.dated_s) == (fps, pytest.approx(UNIX_S, abs=0.01) if stamps[0] else None)
    assert signals.read().ravel().tolist() == [row % 7 for row in range(200)]
    assert streamed(text, fps, reading={"time_unit": unit})[0].ravel().tolist() == [row % 7 for row in range(200)]


def test_a_stated_unit_that_may_be_right_is_believed(tmp_path):
    for unit, step in ("ms", 20), ("us", 20_000):  # since booting, and as large as Unix seconds
        assert opened(tmp_path, table(f"time ({unit}),x", UNIX_S + step * np.arange(99))).fps == 50
    fast = table("time (ms),x", np.arange(99) / 20)
    assert opened(tmp_path, fast, reading={"time_unit": "ms"}).fps == opened(tmp_path, fast, fps=20_000).fps == 20_000
    bursts = table("time_ms,x", np.arange(200) // 10 * 200 + np.arange(200) % 10 / 50)
    assert streamed(bursts, 50)[0].ravel().tolist() == [row % 7 for row in range(200)]


def test_the_units_of_logs_and_of_labels_are_doubted_too(tmp_path):
    log = f"time_ms,sensor\n{UNIX_S},door\n{UNIX_S + 2},door\n"
    with pytest.raises(InputError, match="look like s"):
        opened(tmp_path, log, fps=1)
    assert opened(tmp_path, log, fps=1, reading={"time_unit": "s"}).read().ravel().tolist() == [1, 0, 1]
    corpus = data_set(tmp_path, table("time_ms,x", range(99)), "start_ms,end_ms,label\n0,12.5,a\n12.5,30,b\n")
    assert "very short for milliseconds" in corpus.notes[0]


FIRST_ROWS = ["5,0.75", ".75", "0.5,0.25,0.750.5,0.25,0.75", "\ufffd5,\ufffd2,0.75", "ab,cd,0.75", "0.5,0.2x5,0.75"]


@pytest.mark.parametrize("first", FIRST_ROWS)
@pytest.mark.parametrize("clock", ["", "numbers", "dates"])
def test_a_bad_first_row_without_a_header_is_a_missing_frame(first, clock):
    values = [[row % 3 + 0.5, row % 4 + 0.25, row % 5 + 0.75] for row in range(1, 9)]
    stamps = {"": [], "numbers": [UNIX_S * 1000 + 200 * row for row in range(8)]}
    stamps["dates"] = [moment(row / 5).isoformat() for row in range(8)]
    rows = [",".join(map(str, stamps[clock][row : row + 1] + values[row])) for row in range(8)]
    numbered = tuple(f"column {number + bool(clock)}" for number in (1, 2, 3))
    for columns in ("a", "b", "c"), numbered:
        frames, told = streamed("\n".join([first, *rows]), columns=columns)
        np.testing.assert_array_equal(frames[-8:], values)
        is_a_title = clock and first in FIRST_ROWS[3:5]  # mostly text, and unlike the rows in width too
        assert (np.isnan(frames[:-8]).tolist(), len(told)) == (([], 0) if is_a_title else ([[True] * 3], 1))


def test_a_stream_without_a_header_tells_bad_rows_from_a_table_that_does_not_fit():
    np.testing.assert_array_equal(streamed("1,2\n3\n5,6\n", columns=("x", "y"))[0], [[1, 2], [NAN, NAN], [5, 6]])
    np.testing.assert_array_equal(streamed("2\ny,x\n3,4\n5,6\n", columns=("x", "y"))[0], [[NAN, NAN], [4, 3], [6, 5]])
    for text, words in ("1,2,3\n" * 3, "3 values a frame, but 2"), ("x,z\n1,2\n", "no column 'y'"):
        with pytest.raises(InputError, match=words):
            streamed(text, columns=("x", "y"))
