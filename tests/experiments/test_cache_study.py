import subprocess
import sys

import cache_study


def test_the_sweep_becomes_a_table_and_plots(tmp_path):
    words = ["experiment=cache", "cache=none,hybrid", "cache.fraction=0.4", "data.communities=6"]
    words += ["kernel=xla", "model.layers=1", "train.epochs=2", f"hydra.sweep.dir={tmp_path}"]
    subprocess.run([sys.executable, "-m", "nearhop.cli", "train", "-m", *words], check=True)
    none, hybrid = cache_study.report(tmp_path)
    assert none[cache_study.HITS] == 0 and hybrid[cache_study.HITS] > 40
    assert hybrid[cache_study.SENT] < none[cache_study.SENT]
    assert (tmp_path / "cache.png").read_bytes().startswith(b"\x89PNG")
