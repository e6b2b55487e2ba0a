"""Grids of cases that are too slow to run whole every time."""

import pytest


def grid(rows, columns):
    """Every (row, column). Those that run by default still meet each row and each column."""
    return [
        pytest.param(row, column, marks=() if i % len(columns) == j else pytest.mark.thorough)
        for i, row in enumerate(rows)
        for j, column in enumerate(columns)
    ]
