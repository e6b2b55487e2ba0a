"""Known roofs, since measuring them takes seconds."""

import pytest

from nearhop.profiling import measure
from nearhop.profiling.roofline import Roofline


@pytest.fixture(autouse=True, scope="package")
def known_roofs():
    with pytest.MonkeyPatch.context() as patch:
        roofs = Roofline(100e9, {2**18: 50e9, 2**28: 10e9})
        patch.setattr(measure, "measure_roofline", lambda: roofs)
        yield
