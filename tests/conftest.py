"""Settings for the whole suite."""

import os
import shutil
import tempfile

import jax


def pytest_configure(config):
    # Before any test module is imported, so that nothing reaches the user's own cache.
    cache = tempfile.mkdtemp(prefix="nearhop-test-cache-")
    os.environ["NEARHOP_CACHE"] = cache
    # Virtual devices for the pool. The commands that tests start choose their own number.
    jax.config.update("jax_num_cpu_devices", 8)
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
