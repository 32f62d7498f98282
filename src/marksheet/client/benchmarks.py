"""A benchmark's config as a JSON file."""

from pathlib import Path

import msgspec

from marksheet.client.exports import write_document
from marksheet.model.benchmarks import BenchmarkConfig
from marksheet.model.errors import InvalidInput


def write_benchmark(config: BenchmarkConfig, path: Path) -> None:
    write_document(path, "benchmark", msgspec.json.format(msgspec.json.encode(config)))


def read_benchmark(path: Path, name: str | None) -> BenchmarkConfig:
    """The config in the file, under `name` if that is given."""
    try:
        config = msgspec.json.decode(path.read_bytes(), type=BenchmarkConfig)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidInput(f"{path} is not a benchmark's exported config. {error}.") from None
    return config if name is None else msgspec.structs.replace(config, name=name)
