"""The memory pool: a graph shared among devices, and reduced where it is stored."""

from nearhop.pool.lookup import gather
from nearhop.pool.mesh import AXIS, on_each
from nearhop.pool.settings import Pool
from nearhop.pool.sharing import Shared, share

__all__ = ["AXIS", "Pool", "Shared", "gather", "on_each", "share"]
