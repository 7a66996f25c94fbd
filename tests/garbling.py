"""The ways in which models garble a call, each of which leaves its meaning whole."""

import json
import re


def types(value, schema, rng, root=True):
    """Send values in another type, wherever the schema leaves them one reading."""
    kind = schema.get("type")
    if isinstance(value, dict):
        value = {key: types(item, schema.get("properties", {}).get(key, {}), rng, False) for key, item in value.items()}
    elif isinstance(value, list):
        value = [types(item, schema.get("items", {}), rng, False) for item in value]
    if root or kind is None or value is None or rng.random() < 0.3:
        return value
    if kind != "string":
        return json.dumps(value)
    if [choice.casefold() for choice in schema.get("enum", ())].count(value.casefold()) == 1:
        return value.swapcase()
    return int(value) if re.fullmatch(r"[1-9][0-9]{0,30}", value) else value


def keys(value, schema, rng):
    """Other letter case for the keys of closed objects, and null for what is left out."""
    if not isinstance(value, dict) or schema.get("additionalProperties") is not False:
        return value
    spell = rng.choice([str.upper, lambda key: key.title().replace("_", ""), lambda key: key.replace("_", "-")])
    places = schema["properties"]
    absent = {key: None for key in places if key not in value and isinstance(places[key].get("type"), str)}
    return {spell(key): keys(item, places[key], rng) for key, item in value.items()} | absent


def _javascript(value):
    if isinstance(value, dict):
        pairs = (
            f"{k if k.isidentifier() else json.dumps(k)}: {_javascript(v)}, // {len(k)}\n" for k, v in value.items()
        )
        return "{\n" + "".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + "".join(_javascript(item) + ", /* item */ " for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


SYNTAXES = {
    "json": json.dumps,
    "python": repr,
    "javascript": _javascript,
    "envelope": lambda value: json.dumps({"arguments": value}),
}
WRAPPINGS = {
    "none": lambda text: text,
    "fence": lambda text: f"```json\r\n{text}\r\n```",
    "prose": lambda text: f"Sure, here's the call:\n{text}\nThat's all.",
    "encoded twice": json.dumps,
    "repeated": lambda text: text + text,
}


def garble(value, schema, rng):
    """All at once."""
    syntax, wrap = rng.choice(list(SYNTAXES.values())), rng.choice(list(WRAPPINGS.values()))
    return wrap(syntax(rng.choice([types, keys])(value, schema, rng)))


PIECES = [
    *"{}[](),:\"'\\/#*`-+.= \n\t\x00\ufeff\ud800é😀",
    *('"a"', "'a'", "a", "n", '"n":', "a:", "1", "0", "1.5", "1e999", "-0", "9" * 20, "true", "None", "null", "NaN"),
    *("```", "```json\n", "/*", "*/", "//", '"""', "\\u", "\\x4", "\\ud83d", '"arguments":', '{"a":"', '"}', "{}"),
]


def noise(rng, seeds):
    """Any text: pieces thrown together, or a seed with a few of them spliced in."""
    if rng.random() < 0.3:
        return "".join(rng.choices(PIECES, k=rng.randrange(12)))
    text = rng.choice(seeds)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*PIECES, "", "", ""]) + text[at + rng.choice([0, 0, 1, 2, 5]) :]
    return text
