"""An asv plugin that describes this machine, so that `asv run` needn't ask on a terminal."""

from asv.machine import Machine, MachineCollection
from asv.util import UserError


def setup() -> None:
    defaults = Machine.get_defaults()
    try:
        MachineCollection.load(defaults["machine"])
    except UserError:
        MachineCollection.save(defaults["machine"], defaults)
