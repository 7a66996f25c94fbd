"""One function: its signature, schema, arguments, repair, running and result. Knows no provider."""
