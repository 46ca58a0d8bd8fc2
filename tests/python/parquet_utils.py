"""Reads Parquet files for the tests."""

import headrace


def read_batches(files, pipeline="records", **settings):
    with headrace.Loader(pipeline, **{"mode": "eval", "files": files} | settings) as loader:
        return list(loader)


def read_field(files, field, **settings):
    return [value for batch in read_batches(files, **settings) for value in batch[field].tolist()]
