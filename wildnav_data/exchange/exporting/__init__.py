"""A dataset in the layouts that other projects train on."""
