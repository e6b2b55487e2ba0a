import json

import pool_study
import pytest
import yaml


def write_run(folder, devices, exchange, hidden=64):
    folder.mkdir()
    pool = {"devices": devices, "partition": "metis", "exchange": exchange}
    model = {"_target_": "nearhop.nn.GCN", "hidden": hidden}
    config = {"pool": pool, "model": model, "data": {}, "prune": "none"}
    result = {"nodes": 9, "edges": 20, "device": "cpu", "epoch_seconds": 0.002}
    result |= {"exchanged_bytes_per_epoch": 1_500_000 * devices, "allreduce_bytes_per_epoch": 0}
    result |= {"load_balance": 1.05, "memory_per_device_mb": 8 / devices}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "result.json").write_text(json.dumps(result))


def test_a_sweep_becomes_a_table_and_a_plot(tmp_path):
    for number, run in enumerate([(2, "auto"), (4, "auto"), (2, "pull")]):
        write_run(tmp_path / str(number), *run)
    pool_study.report(tmp_path)
    text = (tmp_path / "pool.md").read_text()
    assert "| metis | auto | 4 | 6.00 | 0 | 1.05 | 2.00 | 2.00 |" in text and "virtual" in text
    assert (tmp_path / "pool.png").read_bytes().startswith(b"\x89PNG")
    write_run(tmp_path / "3", 4, "pull", hidden=8)
    with pytest.raises(SystemExit, match="sweep one at a time"):
        pool_study.report(tmp_path)
