"""Cleans up after a run that was killed: python -m wildnav_data.pipeline.watchdog STORE FOLDER DATASET

A run that needs no cleaning up writes to the watchdog's input. The system closes that when the run dies.
"""

import sys


def clean_up(store: str, folder: str, dataset: str) -> None:
    # Imported this late, a watchdog that is never needed costs next to nothing.
    from wildnav_data.dataset.commit import recover_writes
    from wildnav_data.dataset.dataset import Dataset
    from wildnav_data.io.store import Store
    from wildnav_data.pipeline.temporary import delete_folder

    delete_folder(Store.at(store), folder)
    if dataset:
        recover_writes(Dataset.open(dataset))


if __name__ == "__main__" and not sys.stdin.read():
    clean_up(*sys.argv[1:])
