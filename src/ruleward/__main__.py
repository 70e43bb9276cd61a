"""``python -m ruleward``, the same as the ``ruleward`` command."""

from ruleward._cli import main

if __name__ == "__main__":
    main()
