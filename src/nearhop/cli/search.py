"""Defaults for Hydra's Optuna sweeper, which would minimise and stop at the first failed trial."""

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

_GROUP = "hydra/sweeper"


def search_for_the_highest() -> None:
    """Change the sweeper's own defaults, if it is installed. A config can still override them."""
    Plugins.instance()  # Plugins register their configs as they are found.
    store = ConfigStore.instance()
    if "optuna.yaml" in store.list(_GROUP):
        found = store.load(f"{_GROUP}/optuna.yaml")
        found.node.direction, found.node.max_failure_rate = "maximize", 1.0
        store.store("optuna", found.node, _GROUP, provider=found.provider)
