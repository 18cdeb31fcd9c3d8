"""`python -m fmrun`, which is how torchrun starts it."""

from fmrun.cli.main import main

if __name__ == "__main__":
    main()
