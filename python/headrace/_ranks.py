"""Checks that loaders in different processes have the same data, settings and position."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from headrace._loader import Loader
from headrace._report import ConfigError, Error

# Maps a name for error messages to a JSON value.
Signature: TypeAlias = dict[str, str]

_MAX_REPORTED_ERRORS = 8


def compute_signature(loader: Loader) -> Signature:
    """Returns all that determines the batches except the rank, with the likeliest causes first."""
    state, description = loader.state_dict(), loader.describe()
    keys = ("mode", "seed", "batch_size", "world_size", "repeat", "drop_last", "mix_unit")
    signature = {key: description[key] for key in keys}
    for source_index, source in enumerate(description["sources"]):
        name = f"mix.{source_index}." if len(description["sources"]) > 1 else ""
        saved = state["sources"][source_index]
        signature[name + "data"] = f"{saved['samples']} samples, fingerprint {saved['data']}"
        signature[name + "shuffle"] = saved["shuffle"]
        signature[name + "subset"] = f"{source['samples']} samples, hash {saved['selection']}"
        signature[name + "weights"] = source.get("weights_checksum")
        signature[name + "buckets"] = source.get("buckets")
        for key in ("weight", "pipeline", "params", "features", "stages", "outputs"):
            signature.update(_flatten_setting(name + key, source[key]))
    signature["position"] = "epoch {epoch}, step {step}, sample {position}".format_map(state)
    if len(state["sources"]) > 1:
        signature["position in the mix"] = [[s["epoch"], s["position"]] for s in state["sources"]]
    return {name: json.dumps(value) for name, value in signature.items()}


def _flatten_setting(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flatten_setting(f"{name}.{key}", item)
    else:
        yield name, value


def find_difference(actual: Signature, expected: Signature) -> str | None:
    """Describes the first entry that differs, as in "seed is 1, not 0"."""
    for name in expected | actual:
        if actual.get(name) != expected.get(name):
            return f"{name} is {actual.get(name, 'absent')}, not {expected.get(name, 'absent')}"
    return None


def create_report(loader: Loader) -> str:
    """Returns this rank's input to compare_reports. It holds any error, so that no rank hangs."""
    try:
        return json.dumps(
            {"rank": loader.describe()["rank"], "signature": compute_signature(loader)}
        )
    except Error as error:
        return json.dumps({"error": str(error)})


def compare_reports(reports: Sequence[str]) -> None:
    """Raises an error that names the ranks that differ from the majority, in every process."""
    ranks: list[Mapping[str, Any]] = [json.loads(text) for text in reports]
    errors = [f"rank {i}: {rank['error']}" for i, rank in enumerate(ranks) if "error" in rank]
    errors = (
        errors
        or _find_disagreements([rank["signature"] for rank in ranks])
        or _find_rank_errors(ranks)
    )
    if len(errors) > _MAX_REPORTED_ERRORS:
        errors[_MAX_REPORTED_ERRORS:] = [f"and {len(errors) - _MAX_REPORTED_ERRORS} more"]
    if errors:
        raise ConfigError("the ranks' loaders do not agree:\n  " + "\n  ".join(errors))


def _find_disagreements(signatures: Sequence[Signature]) -> list[str]:
    keys = [frozenset(signature.items()) for signature in signatures]
    majority_index = keys.index(Counter(keys).most_common(1)[0][0])
    return [
        f"rank {i}: {text} as on rank {majority_index}"
        for i, signature in enumerate(signatures)
        if (text := find_difference(signature, signatures[majority_index]))
    ]


def _find_rank_errors(ranks: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each rank must have equally many processes; model parallelism gives it several."""
    world_size = int(ranks[0]["signature"]["world_size"])
    process_counts = Counter(rank["rank"] for rank in ranks)
    if len(process_counts) == world_size and len(set(process_counts.values())) == 1:
        return []
    common_rank, max_count = process_counts.most_common(1)[0]
    rare_rank = min(range(min(world_size, len(ranks) + 1)), key=process_counts.__getitem__)
    return [
        f"world_size is {world_size}, and {max_count} process(es) have rank={common_rank}, "
        f"but {process_counts[rare_rank]} have rank={rare_rank}"
    ]
