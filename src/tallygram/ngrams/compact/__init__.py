"""The compact layout: quantising a model, packing its rows into about two bytes each, and reading them again."""
