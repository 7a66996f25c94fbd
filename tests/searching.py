"""A catalogue and an embedder for the tests of tool search."""

import re

from fcall import FunctionCallingAgent, FunctionRegistry
from fcall.testing import ScriptedModel

TOOLS = {
    "get_weather": "Current weather of a city.",
    "sendEmail": "Deliver a message to an inbox.",
    "transfer": "Move money between accounts.",
    "book_flight": "Reserve a seat on a plane.",
    "lights_on": "Switch the lamps.",
    "lights_off": "Switch the lamps.",
    "股票查询": "查询一只股票的最新价格。",
}
MEANINGS = ["weather rain umbrella", "message email letter", "money cash pay", "plane flight fly", "lamps dark"]


def anything(**arguments):
    return "done"


def catalogue(fillers=20, **options):
    registry = FunctionRegistry(**options)
    for name, description in (TOOLS | {f"widget_{n}": f"Operate widget {n}." for n in range(fillers)}).items():
        registry.register(anything, name, description, {"type": "object"})
    return registry


def names(tools):
    return [tool.name for tool in tools]


class Meanings:
    """Embeds by a few groups of synonyms, and notes each text."""

    def __init__(self, cache_key=None):
        self.texts, self.cache_key = [], cache_key

    def __call__(self, texts):
        self.texts += texts
        words = [set(re.findall(r"\w+", text.lower())) for text in texts]
        return [[len(some & set(group.split())) for group in MEANINGS] + [0.1] for some in words]


def agent_with(search, *replies, before=(), after=(), **options):
    return FunctionCallingAgent(ScriptedModel(replies), search.registry, prepare=[*before, search, *after], **options)


def offered(agent):
    return [names(request.tools) for request in agent.model.requests]
