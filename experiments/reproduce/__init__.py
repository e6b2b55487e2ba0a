"""`make reproduce`: every study and benchmark, into one folder."""
