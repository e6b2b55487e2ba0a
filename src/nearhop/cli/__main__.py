"""`python -m nearhop.cli` is the `nearhop` command."""

from nearhop.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
