from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from auditor.render.numbers import against_limits, interval, logarithm, number, tick
from auditor.report import Interval

finite = st.floats(allow_nan=False, allow_infinity=False)
units = st.sampled_from(["share", "count", "number", "log10"])
sides = st.sampled_from(["upper", "lower", None])
quick = settings(max_examples=150, deadline=None, derandomize=True)


def read(text):
    digits = Decimal(text.removeprefix("10^").removesuffix("%").replace(",", ""))
    return digits / 100 if text.endswith("%") else digits


@pytest.mark.parametrize(
    ("value", "unit", "side", "text"),
    [
        (None, "share", None, "no value"),
        (0.0, "share", None, "0%"),
        (1.0, "share", None, "100%"),
        (0.9012, "share", None, "90.1%"),
        (0.99996, "share", None, "99.996%"),
        (0.00004, "share", None, "0.004%"),
        (0.9991, "share", "upper", "99.91%"),
        (0.1, "share", "upper", "10.0%"),
        (25_557_032, "count", None, "25,557,032"),
        (7_000_000_001, "count", None, "7,000,000,001"),
        (12345.6, "number", None, "12,346"),
        (0.05, "number", None, "0.05"),
        (-0.0, "number", None, "0"),
        (1.23456e-9, "number", None, "1.235e-9"),
        (3e40, "number", None, "3e+40"),
        (1.23401, "number", "upper", "1.235"),
        (1.23499, "number", "lower", "1.234"),
        (52.3012, "log10", None, "10^52.3"),
        (52.3012, "log10", "upper", "10^52.31"),
        (2.0, "log10", None, "100"),
        (-0.30103, "log10", None, "0.5000"),
        (2024, "text", None, "2024"),
    ],
)
def test_number(value, unit, side, text):
    assert number(value, unit, side) == text


def test_a_logarithm_keeps_its_sign():
    assert logarithm(0.0004) == "log10 = 0.0004"


def test_an_interval_is_rounded_outwards():
    span = Interval(low=0.88189, high=0.91811, level=0.95, method="Wilson")
    assert interval(span, "share") == "95% CI 88.1% to 91.9%"


def test_ticks_have_no_float_noise():
    assert tick(0.1 + 0.2, "share") == "30%"
    assert tick(20000.0, "count") == "20,000"


@quick
@given(st.floats(0, 1, exclude_min=True, exclude_max=True), sides)
def test_a_share_never_fakes_all_or_nothing(value, side):
    assert 0 < read(number(value, "share", side)) < 1


@quick
@given(finite, st.sampled_from(["share", "count", "number"]))
def test_a_printed_bound_still_holds(value, unit):
    lower, upper = (read(number(value, unit, side)) for side in ("lower", "upper"))
    assert lower <= Decimal(str(value)) <= upper


@quick
@given(finite, st.floats(-1e-3, 1e-3), units, sides)
@example(0.9, -1.2e-16, "share", None)
@example(1 / 3, 0.0, "share", "upper")
def test_a_gate_compares_in_print_as_it_does_in_fact(limit, offset, unit, side):
    value = limit + offset
    shown, (shown_limit,) = against_limits(value, [limit], unit, side)
    assert read(shown).compare(read(shown_limit)) == (value > limit) - (value < limit)


def test_a_gate_adds_only_the_digits_it_needs():
    assert against_limits(0.89996, [0.9], "share") == ("89.996%", ["90%"])
    assert against_limits(0.91234, [0.8525], "share") == ("91.2%", ["85.25%"])
    assert against_limits(2.0, [60.0], "log10") == ("10^2", ["10^60"])
