from .files import import_files as import_files
from .files import reconstruct_file as reconstruct_file
from .loading import load as load
from .running import characterize as characterize
from .running import run as run
from .running import simulate as simulate
from .schema import Scenario as Scenario
from .summary import inspect as inspect
