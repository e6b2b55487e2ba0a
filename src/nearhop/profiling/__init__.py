"""Where a step's time goes: by stage, by class of kernel, and against a measured roofline."""

from nearhop.profiling.files import save
from nearhop.profiling.measure import profile_step
from nearhop.profiling.result import Profile
from nearhop.profiling.run import profile
from nearhop.profiling.table import table

__all__ = ["Profile", "profile", "profile_step", "save", "table"]
