"""The few-shot methods, one in each file. `core.methods.find_method` finds one by its name."""
