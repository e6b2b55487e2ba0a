from nearhop.sampling.prefetch import prefetched


def test_it_runs_only_a_few_items_ahead():
    started = []
    results = prefetched(lambda item: started.append(item) or item, range(1000), 2)
    assert [next(results), next(results)] == [0, 1]
    results.close()
    assert len(started) <= 5
