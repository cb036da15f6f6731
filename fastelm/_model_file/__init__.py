"""Save and load models. Nothing in a file is executed, or trusted before it is checked."""

from fastelm._engine.predictor import Predictor
from fastelm._model_file.container import Path, parse_container, read_checked, write_container
from fastelm._model_file.contents import flatten, rebuild
from fastelm._options import check_count
from fastelm._report import Report


def write_model(path: Path, predictor: Predictor, report: Report) -> None:
    write_container(path, *flatten(predictor, report))


def read_model(path: Path, max_bytes: int) -> tuple[Predictor, Report]:
    body = read_checked(path, check_count("max_bytes", max_bytes, 1, 2**63))
    try:
        return rebuild(*parse_container(body))
    except KeyError as error:
        raise ValueError(f"{path} is inconsistent: it lacks {error}.") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is inconsistent: {str(error).rstrip('.')}.") from error
