"""`python -m competition` is the same program as `qqp`."""

from competition.cli import main

if __name__ == "__main__":
    main()
