"""For torchrun, which starts modules."""

from wildnav_model.cli.main import main

if __name__ == "__main__":
    main()
