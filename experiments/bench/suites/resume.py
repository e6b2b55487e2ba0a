"""Whether a run that is killed again and again ends with the bits of an unbroken one."""

import json
import random
import subprocess
import time
from functools import partial
from pathlib import Path

from bench.launcher import FAILED, NEARHOP, Launcher, NoResultError, run_process, scratch_folder
from bench.table import Row, Table, Value

WAYS = {"full graph": [], "sampled": ["sampler=neighbor", "sampler.batch=200", "cache=hybrid"]}


def _outcome(folder: Path) -> tuple:
    result = json.loads((folder / "result.json").read_text())
    scores = [result[key] for key in ("losses", "val_metrics", "best_epoch", "test_metric")]
    return scores, (folder / "variables.msgpack").read_bytes()


def _kill(words: list[str], folder: Path, starting: bool, chance: random.Random) -> None:
    """SIGKILL at a random moment of the start-up, or else soon after the first save has begun."""
    before = set(folder.glob("checkpoints/*"))
    with subprocess.Popen([*NEARHOP, "train", *words], stdout=subprocess.DEVNULL) as run:
        while not starting and run.poll() is None and set(folder.glob("checkpoints/*")) <= before:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 3 if starting else 0.5))
        if run.poll() is not None:
            raise NoResultError(FAILED, f"the run ended by itself, with status {run.returncode}")
        run.kill()


def tables(launcher: Launcher) -> list[Table]:
    kills = 2 if launcher.tiny else 20

    def compare(way: list[str]) -> dict:
        chance, words = random.Random(launcher.seed), [*way, f"train.epochs={30 * kills}"]
        with scratch_folder() as folder:
            whole, broken = folder / "whole", folder / "broken"
            run_process([*NEARHOP, "train", *words, f"hydra.run.dir={whole}"], None)
            words += ["checkpoint.seconds=0", f"hydra.run.dir={broken}"]
            for i in range(kills):
                _kill([f"resume={broken}"] if i else words, broken, i % 4 == 3, chance)
            run_process([*NEARHOP, "train", f"resume={broken}", "checkpoint.seconds=60"], None)
            if _outcome(broken) != _outcome(whole):
                raise NoResultError(FAILED, "the resumed run differs from the unbroken one")
            restored = json.loads((broken / "result.json").read_text())["restored_epochs"]
        return {"restored": restored}

    rows = [Row(name, {"nearhop": partial(compare, way)}) for name, way in WAYS.items()]
    caption = (
        f"The demo graph, saved at every epoch and killed {kills} times. A cell fails unless the "
        "losses, the metrics and the variables have the same bits as an unbroken run's."
    )
    columns = [Value("nearhop", "restored", "", "epochs done before the last kill")]
    return [Table("Resuming after SIGKILL", caption, rows, columns)]
