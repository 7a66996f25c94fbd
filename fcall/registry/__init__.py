"""Many tools: their names, their export, and batches of calls."""
