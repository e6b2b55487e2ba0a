"""How a graph is to be shared among devices."""

from dataclasses import dataclass

from nearhop.graph.validation import check_choice, check_count

PARTITIONS = ("metis", "rows", "hash")
EXCHANGES = ("auto", "pull", "push", "p3")


@dataclass(frozen=True)
class Pool:
    """The settings of a memory pool. They change the cost, and never the result.

    Attributes:
        devices: How many devices, over all hosts.
        partition: Which device owns each node: "metis", "rows" or "hash".
        exchange: What crosses between devices: raw rows ("pull"), partial results ("push"), the
            fewest of either ("auto"), or the first layer's partial products ("p3").
    """

    devices: int = 1
    partition: str = "metis"
    exchange: str = "auto"

    def __post_init__(self) -> None:
        check_count("pool.devices", self.devices)
        check_choice("pool.partition", self.partition, PARTITIONS)
        check_choice("pool.exchange", self.exchange, EXCHANGES)
