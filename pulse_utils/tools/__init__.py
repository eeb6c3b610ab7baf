"""The eight tools over `Past`, each in a file of its own, with the peers and the MCP server."""

from pulse_utils.measures.access import Access
from pulse_utils.measures.past import Past
from pulse_utils.tools.peers import PeerPool
from pulse_utils.tools.server import make_server
from pulse_utils.tools.tool import ToolError
from pulse_utils.tools.toolbox import Toolbox

__all__ = ["Access", "Past", "PeerPool", "ToolError", "Toolbox", "make_server"]
