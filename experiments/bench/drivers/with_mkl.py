"""MKL's sparse product, which PyTorch calls for a CSR matrix with 32-bit ids."""

import numpy as np
import torch

from bench.drivers.problem import random_rows, read_problem
from bench.measure import Work


def aggregate(graph: str, width: int) -> Work:
    problem = read_problem(graph)
    senders, receivers = problem.edges_by_receiver()
    offsets = np.searchsorted(receivers, np.arange(problem.nodes + 1)).astype(np.int32)
    parts = map(torch.tensor, (offsets, senders, random_rows(len(senders))))
    matrix = torch.sparse_csr_tensor(*parts, (problem.nodes, problem.nodes))
    x = torch.tensor(random_rows(problem.nodes, width))
    out = torch.zeros_like(x)
    return Work(lambda: torch.addmm(out, matrix, x, beta=0, out=out))
