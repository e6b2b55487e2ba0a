"""Keep a user's text from running as a formula when a spreadsheet opens a CSV file of ours."""

from typing import Any

# Text that already starts with apostrophes gets one more, so that the change can be undone.
_FORMULA = r"'*(?:[\t\r]|[\s\p{Z}]*[=+\-@])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def inert(strings: Any) -> Any:
    """PyArrow strings, with an apostrophe before each that starts like a formula. Numbers stay."""
    from pyarrow import compute

    marked = compute.replace_substring_regex(strings, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return compute.if_else(compute.match_substring_regex(strings, _NUMBER), strings, marked)


def restored(strings: Any) -> Any:
    """The strings that `inert` made these from."""
    from pyarrow import compute

    return compute.replace_substring_regex(strings, f"^'({_FORMULA})", r"\1", max_replacements=1)
