"""Find the few tools that a request needs among thousands, and learn from how they are used."""

from fcall.extras import needs
from fcall.models.embeddings import OpenAIEmbedder

with needs("search"):
    from fcall.search.embedders import Embed, LocalEmbedder
    from fcall.search.mistakes import Mistake, ToolReport
    from fcall.search.store import HistoryError
    from fcall.search.toolsearch import ToolSearch

__all__ = ["Embed", "HistoryError", "LocalEmbedder", "Mistake", "OpenAIEmbedder", "ToolReport", "ToolSearch"]
