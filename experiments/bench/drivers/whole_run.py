"""A peer's whole training run, which follows that of `nearhop train`."""

from pkgutil import resolve_name

from bench.measure import steady, timed


def train(driver: str, epochs: int, **case: object) -> dict:
    """Evaluate after every epoch, and keep the test accuracy of the best validation epoch."""
    work, scores = resolve_name(driver)(**case), []

    def evaluated_epoch() -> None:
        work.step()
        scores.append(work.evaluate())

    seconds = [timed(evaluated_epoch)[1] for _ in range(epochs)]
    return {
        "evaluated_epoch_seconds": steady(seconds),
        "evaluations": len(scores),
        "parameters": work.parameters,
        "test_metric": max(scores, key=lambda pair: pair[0])[1],
    }
