"""``python -m ruleward``, the same as the ``ruleward`` command."""

from ruleward._experiments.cli import main

if __name__ == "__main__":
    main()
