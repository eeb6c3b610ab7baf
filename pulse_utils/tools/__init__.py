"""`Past`, the eight tools over it, and their MCP server."""

from pulse_utils.tools.access import Access
from pulse_utils.tools.past import Past
from pulse_utils.tools.peers import PeerPool
from pulse_utils.tools.scope import ToolError
from pulse_utils.tools.server import make_server
from pulse_utils.tools.toolbox import Toolbox

__all__ = ["Access", "Past", "PeerPool", "ToolError", "Toolbox", "make_server"]
