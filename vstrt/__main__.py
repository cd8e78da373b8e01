"""`python -m vstrt`."""

from vstrt.cli.main import main

if __name__ == "__main__":
    main()
