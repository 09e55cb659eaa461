"""Run the pipeline: `python run_all.py --help`."""

from competition.cli import main

if __name__ == "__main__":
    main()
