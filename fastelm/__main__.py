"""`python -m fastelm`."""

from fastelm._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
