"""`python -m fanfold`."""

from fanfold.frontends.cli import main

if __name__ == "__main__":
    main()
