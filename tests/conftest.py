"""Settings for the whole suite."""

import os
import shutil
import tempfile


def pytest_configure(config):
    # Before any test module is imported, so that nothing reaches the user's own cache.
    cache = tempfile.mkdtemp(prefix="nearhop-test-cache-")
    os.environ["NEARHOP_CACHE"] = cache
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
