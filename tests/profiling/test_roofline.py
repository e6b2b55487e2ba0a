"""The roofs: their arithmetic on a clock that is known, and reading between them."""

import pytest

from nearhop.profiling import roofline


def test_the_rates_are_the_work_over_the_time(monkeypatch):
    def a_second(function, *args):
        assert function(*args).size
        return 1.0

    monkeypatch.setattr(roofline, "_best", a_second)
    monkeypatch.setattr(roofline, "_FOOTPRINTS", (2**18,))
    found = roofline.measure_roofline.__wrapped__()
    assert found == roofline.Roofline(2 * 1024**3, {2**18: 2**19 * (64 + 1) * 4})


@pytest.mark.parametrize(("footprint", "rate"), [(0, 9), (2**10, 9), (2**15, 5), (2**40, 1)])
def test_the_bandwidth_follows_the_size_of_the_data(footprint, rate):
    roofs = roofline.Roofline(1, {2**20: 1, 2**10: 9})
    assert roofs.bandwidth(footprint) == pytest.approx(rate)
    assert roofs.times(4).bandwidth(footprint) == pytest.approx(4 * rate)
