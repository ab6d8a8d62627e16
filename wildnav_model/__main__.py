"""For torchrun, which starts modules."""

from wildnav_model.cli import main

if __name__ == "__main__":
    main()
