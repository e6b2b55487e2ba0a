name: auto                # cache=none, degree, reachable, reuse or hybrid, with a sampler
fraction: null            # share of the nodes in a static cache; null is 0.1, or with auto what fits
