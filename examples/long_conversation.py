"""Forty turns of a chat, sent within a budget of 2,000 tokens. The app still has every message."""

from itertools import repeat

from fcall import FunctionCallingAgent
from fcall.summaries import Summaries, estimate_tokens
from fcall.testing import ScriptedModel

model = ScriptedModel(repeat("Here is what to see on that day. " * 20))
summariser = ScriptedModel(repeat("The user is planning a trip, one day at a time."))

chat = FunctionCallingAgent(model, prepare=[Summaries(summariser, tokens=2000)]).chat()
for day in range(1, 41):
    chat.send(f"Plan day {day} of my trip.")

print(f"The app has {len(chat.messages)} messages, of {sum(map(estimate_tokens, chat.messages))} tokens.")
print(f"The largest request had {max(sum(map(estimate_tokens, r.messages)) for r in model.requests)} tokens.")
print(f"{len(summariser.requests)} summaries served {len(model.requests)} requests.")
