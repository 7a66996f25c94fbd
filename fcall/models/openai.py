"""OpenAI's chat completions and compatible servers, on the openai SDK."""


class OpenAIChat: ...
