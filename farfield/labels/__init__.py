"""The labels that users give: reading tables, the history of changes, and merging them."""
