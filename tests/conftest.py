"""Settings for the whole suite."""

import os
import shutil
import tempfile

import jax

# The suite compiles thousands of tiny programs, and these cut the time that XLA takes over it.
# They do not touch the generated kernels.
QUICK_COMPILER = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
]


def pytest_configure(config):
    # Before any test module is imported, so that nothing reaches the user's own cache.
    cache = tempfile.mkdtemp(prefix="nearhop-test-cache-")
    os.environ["NEARHOP_CACHE"] = cache
    os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILER))
    # Virtual devices for the pool. The commands that tests start choose their own number.
    jax.config.update("jax_num_cpu_devices", 8)
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))
