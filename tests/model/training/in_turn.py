"""The command once for each --out that it is given, in one process, since starting one costs more than the training."""

import sys

from tests.model.training.two_ranks import run

if __name__ == "__main__":
    outs = [argument for argument in sys.argv[1:] if argument.startswith("--out=")]
    for out in outs:
        run([*(argument for argument in sys.argv[1:] if argument not in outs), out])
